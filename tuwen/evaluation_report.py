"""`evaluate --report`: one page that needs no other file, with the figures and some examples."""

import base64
import io
from collections.abc import Collection
from pathlib import Path

import jinja2

from corpus.errors import InputError
from corpus.media import decode
from corpus.records import Text
from corpus.shards import Shard
from modeling.evaluation import Findings, Material
from tuwen.evaluation_table import mean_recall_row, remarks, rows_of_direction

TEMPLATE = Path(__file__).with_suffix(".html")
THUMBNAIL = 320


def check_destination(path: Path) -> None:
    """Before the evaluation, which may take minutes."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {path}: the name must end in .html")
    if not path.parent.is_dir():
        raise InputError(f"--report {path}: there is no folder {path.parent}")


def write_report(path: Path, findings: Findings, material: Material) -> None:
    examples = {"text_to_image": findings.text_to_image, "image_to_text": findings.image_to_text}
    keys = {
        key
        for hits, misses in examples.values()
        for example in (*hits, *misses)
        for key in (example.query, *(found.key for found in example.found))
    }
    texts, pictures = _contents(material, keys)
    evaluation = findings.evaluation
    template = jinja2.Template(
        TEMPLATE.read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = template.render(
        evaluation=evaluation,
        remarks=remarks(evaluation),
        mean_recall=mean_recall_row(evaluation),
        rows={direction: rows_of_direction(evaluation, direction) for direction in examples},
        examples=examples,
        texts=texts,
        pictures=pictures,
    )
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise InputError(f"--report {path}: {error.strerror}") from None


def _contents(material: Material, keys: Collection[str]) -> tuple[dict[str, Text], dict[str, str]]:
    texts: dict[str, Text] = {}
    pictures: dict[str, str] = {}
    for name in material.shards:
        shard = Shard(material.workspace.shards[name])
        for row in shard.texts.select(["key", "title", "body"]).to_pylist():
            if row["key"] in keys:
                texts[row["key"]] = Text(row["title"], row["body"])
        rows = shard.images.select(["sha256", "jpeg_sha256"]).to_pylist()
        wanted = {row["sha256"]: row["jpeg_sha256"] for row in rows if row["sha256"] in keys}
        jpegs = shard.read_jpegs(wanted.values())
        pictures |= {key: _thumbnail(jpegs[jpeg]) for key, jpeg in wanted.items()}
    return texts, pictures


def _thumbnail(jpeg: bytes) -> str:
    image, sink = decode(jpeg), io.BytesIO()
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    image.save(sink, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(sink.getvalue()).decode()}"
