"""Real parts, small: pictures, a web server, a backbone, and ways to drive the steps."""

import csv
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow.parquet as pq
from PIL import Image
from typer.testing import CliRunner

from corpus.digests import sha256
from corpus.posts import current_posts
from corpus.selection import Selection
from corpus.workspace import Workspace
from flows import steps
from retrieval.request import Request
from retrieval.search import Searcher
from tuwen.cli import app

COLOURS = {
    "红": (220, 30, 30),
    "绿": (30, 200, 30),
    "蓝": (30, 30, 220),
    "黄": (230, 220, 20),
    "黑": (10, 10, 10),
    "白": (245, 245, 245),
}


def picture(seed, size=(160, 120), format="JPEG", **options):
    blots = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return encode(Image.fromarray(blots).resize(size), format, **options)


def encode(image, format="PNG", **options):
    sink = io.BytesIO()
    image.save(sink, format, **options)
    return sink.getvalue()


def write_table(path, rows):
    """Rows are dicts; an `image` given as a number becomes a picture beside the table."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [dict(row) for row in rows]
    for row in rows:
        if isinstance(seed := row.get("image"), int):
            row["image"] = f"{seed}.jpg"
            (path.parent / row["image"]).write_bytes(picture(seed))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def captioned(numbers):
    return [{"image": number, "text": f"图片 picture{number}"} for number in numbers]


def make_tiny_backbone(folder, seed=0):
    """A random Chinese-CLIP."""
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghijklmnopqrstuvwxyz0123456789"]
    words += [*(f"##{word}" for word in words[5:]), *COLOURS, *"色图片年学术报告会"]
    tower = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.ChineseCLIPConfig(
        text_config=tower
        | {"vocab_size": len(words), "max_position_embeddings": 32, "initializer_range": 0.2},
        vision_config=tower | {"image_size": 32, "patch_size": 8},
        projection_dim=24,
    )
    torch.manual_seed(seed)
    transformers.ChineseCLIPModel(config).save_pretrained(folder)
    transformers.BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(folder)
    processor = {
        "image_processor_type": "ChineseCLIPImageProcessor",
        "size": {"shortest_edge": 32},
        "crop_size": {"height": 32, "width": 32},
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


class Site:
    """A web server. `pages` maps a path to HTML, to bytes, or to (status, headers, body)."""

    def __init__(self, host="127.0.0.1", tls=None):
        self.pages = {}
        self.requests = []
        self.answers = []
        self.sends_etags = False
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                site.requests.append((self.path, time.monotonic(), self.headers))
                page = site.pages.get(self.path) or site.pages.get(
                    self.path.partition("?")[0], (404, {}, b"")
                )
                page = page() if callable(page) else page
                if isinstance(page, str):
                    page = (200, {"Content-Type": "text/html; charset=utf-8"}, page.encode())
                status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
                if site.sends_etags and status == 200:
                    headers = {"ETag": f'"{sha256(body)}"', **headers}
                    if self.headers["If-None-Match"] == headers["ETag"]:
                        status, body = 304, b""
                site.answers.append((self.path, status))
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((host, 0), Handler)
        self.port = self._server.server_port
        self.url = f"http://{host}:{self.port}"
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
            self.url = f"https://localhost:{self.port}"

    @property
    def paths(self):
        return [path for path, _, _ in self.requests]

    def add_posts(self, numbers):
        """Posts with a picture each, and a home page that lists every post."""
        for n in numbers:
            self.pages[f"/post/{n}"] = article(
                f"第{n}次学术报告会", f"报告会 topic{n} 顺利举行。", f"/{n}.jpg"
            )
            self.pages[f"/{n}.jpg"] = picture(n)
        self.list_on_home(*(path for path in self.pages if path.startswith("/post/")))

    def list_on_home(self, *links):
        self.pages["/"] = "".join(f'<li><a href="{link}">请看 {link}</a></li>' for link in links)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def article(title, text, *images):
    pictures = "".join(f'<p><img src="{image}"></p>' for image in images)
    return (
        f"<title>{title} - 子虚大学</title><div><h1>{title}</h1>"
        f"<div>作者：林小满 发布时间：2026-03-14</div><div><p>{text}</p>{pictures}</div></div>"
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_steps(workspace, settings, targets=(), names=None, **options):
    """The steps of a run, without Prefect. Returns their tallies and the sources' reports."""
    settings = settings.with_targets(list(map(str, targets)))
    intake = ["crawl" if source.urls else "import_" for source in settings.sources]
    whole = ["prepare", "train_if_due", "embed", "index"]
    tallies = {}
    with steps.started(workspace.location, settings, create=True) as run:
        for name in names or [*dict.fromkeys(intake), *whole]:
            steps.upkeep(run)
            tally = getattr(steps, name)(run, **options.get(name, {}))
            tallies[name.removesuffix("_if_due").rstrip("_")] = tally
        return SimpleNamespace(steps=tallies, sources=run.sources)


def backfill(workspace, settings, **selection):
    model = {"model": steps.model_to_backfill(workspace.snapshot(), settings)}
    options = {"prepare": {"selection": Selection(**selection)}, "embed": model, "index": model}
    return run_steps(workspace, settings, names=list(options), **options)


def searchable(workspace, settings, find="posts"):
    """Every hit that the live index can give."""
    return next(Searcher(workspace, settings).by_texts(["图片"], Request(find=find, k=10_000)))


def files_holding(workspace, *needles):
    """Compressed files are unpacked first."""

    def contents(path):
        data = path.read_bytes()
        if path.suffix == ".parquet":
            return repr(pq.read_table(path).to_pylist()).encode()
        return zlib.decompress(data) if path.suffix == ".zlib" else data

    spellings = [needle for needle in needles if isinstance(needle, bytes)]
    for text in (needle for needle in needles if isinstance(needle, str)):
        spellings += [text.encode(), json.dumps(text)[1:-1].encode()]
    files = (path for path in Path(workspace.location).rglob("*") if path.is_file())
    return [
        path for path in files for data in [contents(path)] if any(s in data for s in spellings)
    ]


def changed(settings, section, **values):
    return settings.model_copy(
        update={section: getattr(settings, section).model_copy(update=values)}
    )


def stored_posts(workspace):
    return list(current_posts(workspace.batches, workspace.snapshot().batches))


def copy_of(workspace, folder):
    return Workspace(str(shutil.copytree(workspace.location, folder)))


def checksums(folder):
    return {path: sha256(path.read_bytes()) for path in Path(folder).rglob("*") if path.is_file()}


def command(*arguments, flags=()):
    options = [part for flag in flags for part in ("--set", flag)]
    return [sys.executable, "-m", "tuwen", *map(str, arguments), *options]


def tuwen(*arguments, flags=(), code=0, env=None, under=(), here=False):
    """Run the command, and check its exit code.

    `here` spares it a process of its own and the loading of its libraries.
    """
    line = command(*arguments, flags=flags)
    if here:
        done = CliRunner().invoke(app, line[3:], env=env, catch_exceptions=False)
        assert done.exit_code == code, done.stderr
    else:
        variables = os.environ | (env or {})
        done = subprocess.run([*under, *line], capture_output=True, text=True, env=variables)
        assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def tuwen_json(*arguments, **options):
    return json.loads(tuwen(*arguments, "--json", **options).stdout)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, seconds=120, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
