"""`export posts`: the current posts as JSON, JSONL, CSV or Parquet, streamed."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from corpus.errors import InputError
from corpus.snapshots import Snapshot
from corpus.takedowns import visible_posts
from corpus.workspace import Workspace

Record = dict[str, Any]
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("url", "title", "text", "author", "published"), pa.string()),
        "images": pa.list_(pa.struct({"url": pa.string(), "sha256": pa.string()})),
        **dict.fromkeys(("id", "source", "label", "split"), pa.string()),
        **dict.fromkeys(("aliases", "texts"), pa.list_(pa.string())),
        "other_media": pa.list_(pa.struct(dict.fromkeys(("url", "sha256", "kind"), pa.string()))),
    }
)
FORMULA_START = re.compile(r"[\t\r]|\s*[-=+@－＝＋＠]")


def post_records(workspace: Workspace, snapshot: Snapshot) -> Iterator[Record]:
    held = snapshot.screening.held
    return (
        {
            "url": post.url,
            "title": post.title,
            "text": "\n".join(post.texts),
            "author": post.author,
            "published": post.published and post.published.isoformat(),
            "images": [
                {"url": media.url, "sha256": media.sha256}
                for media in shown
                if media.kind == "image"
            ],
            "id": post.id,
            "source": post.source,
            "label": post.label,
            "split": post.assigned_split,
            "aliases": post.aliases,
            "texts": post.texts,
            "other_media": [
                {"url": media.url, "sha256": media.sha256, "kind": media.kind}
                for media in shown
                if media.kind != "image"
            ],
        }
        for post in visible_posts(workspace, snapshot)
        for shown in [[media for media in post.media if media.sha256 not in held]]
    )


def write_document(records: Iterable[Record], stream: TextIO) -> None:
    stream.write('{"posts": [')
    for number, record in enumerate(records):
        stream.write(("," if number else "") + "\n" + _json(record))
    stream.write("\n]}\n")


def write_file(records: Iterable[Record], path: Path) -> int:
    """Returns the number of posts. An existing file is replaced only by a complete one."""
    write = WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(f"--to {path}: the name must end in {', '.join(WRITERS)}")
    count = 0

    def counted() -> Iterator[Record]:
        nonlocal count
        for record in records:
            count += 1
            yield record

    draft = path.with_name(f".{path.name}.draft")
    try:
        write(counted(), draft)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)
    return count


def _write_jsonl(records: Iterator[Record], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_json(record) + "\n" for record in records)


def _write_csv(records: Iterator[Record], path: Path) -> None:
    # Without the BOM, Excel reads UTF-8 as the local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(SCHEMA.names)
        writer.writerows([_cell(record[name]) for name in SCHEMA.names] for record in records)


def _write_parquet(records: Iterator[Record], path: Path) -> None:
    with path.open("wb") as file, pq.ParquetWriter(file, SCHEMA, compression="zstd") as writer:
        while rows := list(islice(records, 5000)):
            writer.write_table(pa.Table.from_pylist(rows, SCHEMA))


def _cell(value: object) -> str:
    """A spreadsheet must show a post's text, not run it."""
    text = "" if value is None else value if isinstance(value, str) else _json(value)
    return f"'{text}" if FORMULA_START.match(text) else text


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


WRITERS: dict[str, Callable[[Iterator[Record], Path], None]] = {
    ".parquet": _write_parquet,
    ".jsonl": _write_jsonl,
    ".csv": _write_csv,
}
