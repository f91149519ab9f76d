"""`evaluate --report`: one page that needs no other file, with the figures and some examples."""

import base64
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

import jinja2
from PIL import Image

from corpus.errors import InputError
from corpus.media import decode
from corpus.posts import read_posts, with_outdated
from corpus.records import Kind, Post, Text
from corpus.shards import TARS, Shard
from modeling.evaluation import Findings, Material
from tuwen.evaluation_table import mean_recall_row, remarks, tables_of

TEMPLATE = Path(__file__).with_suffix(".html")
THUMBNAIL = 320


def check_destination(path: Path) -> None:
    """Before the evaluation, which may take minutes."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {path}: the name must end in .html")
    if not path.parent.is_dir():
        raise InputError(f"--report {path}: there is no folder {path.parent}")


def write_report(path: Path, findings: Sequence[Findings], material: Material) -> None:
    template = jinja2.Template(
        TEMPLATE.read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = template.render(
        sections=[(found, _contents(found, material)) for found in findings],
        model=findings[0].evaluation.model[:12],
        remarks=remarks,
        mean_recall_row=mean_recall_row,
        tables_of=tables_of,
    )
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise InputError(f"--report {path}: {error.strerror}") from None


def _contents(findings: Findings, material: Material) -> dict[str, Text | str]:
    """For each item of the examples, a text or a picture's data URL."""
    keys = {
        key
        for hits, misses in (findings.text_to_image, findings.image_to_text)
        for example in (*hits, *misses)
        for key in (example.query, *(found.key for found in example.found))
    }
    contents: dict[str, Text | str] = {}
    for unit, outdated in with_outdated(material.workspace.shards, material.shards):
        shard, posts = Shard(unit), read_posts(unit, without=outdated)
        contents |= {t.key: t for post in posts for t in post.titled_texts if t.key in keys}
        match findings.evaluation.kind:
            case "image":
                contents |= _images(shard, "image", keys)
            case "image_b":
                contents |= _images(shard, "image", keys) | _images(shard, "image_b", keys)
            case "video":
                contents |= _videos(shard, keys)
            case "audio":
                contents |= _sounds(filter(None, map(material.forgotten.censor, posts)), keys)
    return contents


def _images(shard: Shard, kind: Kind, keys: Collection[str]) -> dict[str, str]:
    return {
        key: _thumbnail(decode(part.read(shard.unit, TARS[kind])))
        for key, part in shard.pictures(kind).items()
        if key in keys
    }


def _videos(shard: Shard, keys: Collection[str]) -> Iterator[tuple[str, str]]:
    """Four frames of each, in a square."""
    for key, parts in shard.clips("video").items():
        if key in keys:
            chosen = [parts[len(parts) * (2 * n + 1) // 8].sha256 for n in range(4)]
            jpegs = shard.read_members(chosen)
            frames = [decode(jpegs[frame]) for frame in chosen]
            width, height = frames[0].size  # a stream may change its size midway
            square = Image.new("RGB", (2 * width, 2 * height))
            for n, frame in enumerate(frames):
                square.paste(frame.resize((width, height)), (n % 2 * width, n // 2 * height))
            yield key, _thumbnail(square)


def _sounds(posts: Iterable[Post], keys: Collection[str]) -> dict[str, Text]:
    """By name and class: playable copies would make the page tens of megabytes."""
    return {
        item.sha256: Text(f"♪ {PurePosixPath(item.url.partition('?')[0]).name}", post.label or "")
        for post in posts
        for item in post.media_of("audio")
        if item.sha256 in keys
    }


def _thumbnail(image: Image.Image) -> str:
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    image.save(sink := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(sink.getvalue()).decode()}"
