"""Each limit refuses under a memory cap, and no row is ever lost."""

import gzip
import json
import random
import re
import resource
import socketserver
import struct
import subprocess
import sys
import tarfile
import threading
import zlib
from contextlib import contextmanager, suppress
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus.digests import sha256
from tests.parts import Site, command, picture, stored_posts, write_table
from tests.pipelines.test_import_formats import ONE, assert_reasons, run_import, write, write_book

CAP = 1536 << 20
HUGE = CAP + 512
CAUSES = {
    "line.csv": "line 2: the row is over the limit of 8,000,000 characters",
    "quotes.csv": "the row is over the limit of 8,000,000 characters",
    "line.jsonl": "line 1: the row is over the limit",
    "deep.jsonl": "row 1 is not JSON",
    "cell.csv": "row 2: its text is over the limit of 1,000,000 characters",
    "captioned": "its text is over the limit of 1,000,000 characters",
    "test_imgs.tsv": "the file is over the limit of 64 MB",
    "bomb.xlsx": "unpacks to over the limit of 200 times its size",
    "cell.xlsx": "has a row or a setting over the limit of 16 MB",
    "rows.xlsx": "over Excel's limit of 1,048,576 rows",
    "image.tar": "the file is over the limit of 64 MB",
    "json.tar": "its .json is over the limit of 8,000,000 bytes",
    "header.tar": "a header is over the limit of 8,000,000 bytes",
    "cell.parquet": "the file is over the limit of 64 MB",
    "group.parquet": "row group 1 unpacks to over the limit of 512 MB",
    "video.csv": "the file is over the limit of 256 MB",
    "pixels.png": "over the limit of 120,000,000 pixels",
    "endless.txt": "the file is over the limit of 64 MB",
    "packed.txt": "the file is over the limit of 64 MB",
}


def sparse(path, start=b"", size=HUGE):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(len(start) + size)


def huge_tar(path, name, kind=tarfile.REGTYPE):
    image, member = tarfile.TarInfo("a.png"), tarfile.TarInfo(name)
    member.size, member.type = HUGE, kind
    sparse(path, image.tobuf() * name.endswith(".json") + member.tobuf(), HUGE + 1024)


def edited_book(path, old, pieces):
    draft = write_book(path.with_suffix(".zip"), s=[["text"], ["CELL"]])
    with ZipFile(draft) as before, ZipFile(path, "w", ZIP_DEFLATED) as after:
        for name in before.namelist():
            head, found, tail = before.read(name).partition(old)
            with after.open(name, "w") as part:
                part.writelines([head, *(pieces if found else ()), tail])


def pixel_bomb():
    data = bytearray(picture(1, format="PNG"))
    data[16:24] = struct.pack(">II", 50_000, 50_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@contextmanager
def endless_server():
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                while True:
                    self.wfile.write(bytes(1 << 20))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield "http://{}:{}".format(*server.server_address)
        server.shutdown()


def write_oversized(folder):
    sparse(folder / "line.csv", b"text\n")
    write(folder / "quotes.csv", "text\n" + '"aaaaaaaaaaaa\n",' * 600_000)
    sparse(folder / "line.jsonl", b'{"text": "')
    write(folder / "deep.jsonl", "[" * 100_000)
    write(folder / "cell.csv", "text\n" + "a" * 1_000_001)
    (folder / "captioned").mkdir()
    (folder / "captioned/a.jpg").write_bytes(ONE)
    sparse(folder / "captioned/a.txt")
    sparse(folder / "test_imgs.tsv", b"1\t" + b"A" * 80)
    write(folder / "test_texts.jsonl", "")
    edited_book(folder / "bomb.xlsx", b"</sheetData>", [b"<row></row>" * 100_000] * 100)
    noise = random.Random(0).randbytes(1 << 15).hex().encode()
    edited_book(folder / "cell.xlsx", b"CELL", [noise, b"a" * (1 << 20)] * 20)
    edited_book(folder / "rows.xlsx", b'<row r="2"', [b'<row r="2000000000"'])
    huge_tar(folder / "image.tar", "a.jpg")
    huge_tar(folder / "json.tar", "a.json")
    huge_tar(folder / "header.tar", "a", tarfile.XHDTYPE)
    block = pa.array([bytes(70 << 20)])
    for name, count in (("cell.parquet", 1), ("group.parquet", 8)):
        table = pa.table({"image": pa.chunked_array([block] * count)})
        pq.write_table(table, folder / name, use_dictionary=False, write_statistics=False)
    sparse(folder / "v.mp4")
    write(folder / "video.csv", "video\nv.mp4")
    (folder / "pixels.png").write_bytes(pixel_bomb())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_every_limit_refuses_under_a_memory_cap(workspace, site, tmp_path):
    write_oversized(tmp_path)
    site.pages["/packed"] = 200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(1 << 24)) * 200
    site.pages |= {"/fine.csv": b"image\n1.jpg", "/1.jpg": ONE}
    write(tmp_path / "packed.txt", f"{site.url}/packed")
    targets = [*(tmp_path / name for name in CAUSES), f"{site.url}/fine.csv"]
    with endless_server() as url:
        write(tmp_path / "endless.txt", url)
        done = subprocess.run(
            command("import", *targets, "-w", workspace.location, "--json"),
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        )
    assert done.returncode == 3 and "Traceback" not in done.stderr, done.stderr
    *refused, fine = json.loads(done.stdout)["sources"]
    for (name, cause), report in zip(CAUSES.items(), refused, strict=True):
        assert cause in str(report["error"]), name
    assert fine["posts"] == len(stored_posts(workspace)) == 1


def test_a_post_with_too_much_media_is_set_aside(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr("pipelines.importing.limits.MAX_POST", len(ONE) * 2)
    rows = [{"image": n, "url": "http://s/p" * (n > 1)} for n in range(1, 6)]
    report = run_import(workspace, write_table(tmp_path / "t.csv", rows))
    assert_reasons(report, *(f"row {n}: the media of its post" for n in range(3, 7)))
    assert report.posts == len(stored_posts(workspace)) == 1


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
@pytest.mark.parametrize("seed", range(3))
def test_every_row_is_either_kept_or_set_aside(workspace, tmp_path, monkeypatch, suffix, seed):
    monkeypatch.setattr("corpus.batches.MAX_POSTS", 7)
    monkeypatch.setattr("pipelines.importing.linked.POSTS_AHEAD", 3)
    files = {f"{n}.jpg": picture(n % 4) for n in range(6)} | {"junk.jpg": b"junk"}
    choose = random.Random(f"{suffix}{seed}").choice
    with Site() as site:
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
            site.pages[f"/{name}"] = data
        places = [at + name for at in ("", f"{site.url}/") for name in (*files, "none.jpg")]
        choices = {
            "image": ["", *places],
            "image_b": [""] * 20 + places,
            "url": ["", "", "", "http://s/1", "http://s/2"],
            "label": ["", "猫"],
            "split": [""] * 6 + ["test", "train", "x"],
            "published": [""] * 8 + ["2026-01-02", "01/02/2026"],
        }
        rows = [
            {"text": f"第{n}行"} | {column: choose(cells) for column, cells in choices.items()}
            for n in range(60)
        ]
        path, first = tmp_path / f"t.{suffix}", 2 if suffix in ("csv", "xlsx") else 1
        {
            "csv": lambda: write_table(path, rows),
            "jsonl": lambda: write(path, "\n".join(map(json.dumps, rows))),
            "xlsx": lambda: write_book(path, s=[list(rows[0]), *(list(r.values()) for r in rows)]),
            "parquet": lambda: pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=9),
        }[suffix]()
        report, again = run_import(workspace, path), run_import(workspace, path)
    assert (again.changed, again.set_aside) == (0, report.set_aside)
    aside = [int(re.search(r" row (\d+):", record.reason)[1]) for record in report.set_aside]
    kept = {text: post for post in stored_posts(workspace) for text in post.texts}
    splits = {}
    for number, row in enumerate(rows, first):
        is_bad = re.search("junk|none|'x'|01/02", str(row)) is not None
        if not is_bad and row["url"] and row["split"]:
            is_bad = splits.setdefault(row["url"], row["split"]) != row["split"]
        assert (aside.count(number), row["text"] in kept) == (is_bad, not is_bad)
        for kind in ("image", "image_b"):
            if row[kind] and not is_bad:
                item = (kind, sha256(files[row[kind].rpartition("/")[2]]))
                assert item in {(item.kind, item.sha256) for item in kept[row["text"]].media}
