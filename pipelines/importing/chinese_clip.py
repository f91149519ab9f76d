"""Chinese-CLIP's pair of files: `SPLIT_imgs.tsv` and `SPLIT_texts.jsonl`."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from corpus import progress
from corpus.errors import InputError
from corpus.settings import Source
from pipelines.importing.cells import clean
from pipelines.importing.embedded import Embedded, Span
from pipelines.importing.jsonl import read_objects
from pipelines.importing.rows import SPLITS, Row

IMAGES, TEXTS = "_imgs.tsv", "_texts.jsonl"
IMAGE_LINE = re.compile(rb"[^\t\n]+\t[\w+/-]{60}")


def images_file(path: Path) -> Path | None:
    """Of the pair that this file belongs to, if it does. A plain table may have such a name."""
    if path.name.endswith(TEXTS):
        path = path.with_name(path.name.removesuffix(TEXTS) + IMAGES)
    if not (path.name.endswith(IMAGES) and path.is_file()):
        return None
    with path.open("rb") as file:
        return path if IMAGE_LINE.search(file.read(1 << 16)) else None


def read(images: Path, source: Source) -> Iterator[Row]:
    """A row for each image with all of its texts, and for each text without an image."""
    prefix = images.name.removesuffix(IMAGES)
    texts = images.with_name(prefix + TEXTS)
    if not texts.is_file():
        raise InputError(f"{images.name} needs {texts.name} beside it")
    split = SPLITS.get(re.split(r"[_.-]", prefix.lower())[-1])
    if not split:
        progress.note(f'{images.name}: "{prefix}" is not train, valid or test, so ids decide')
    given: dict[str, list[str]] = {"split": [split]} if split else {}
    with closing(sqlite3.connect("")) as spool:
        spool.execute("create table texts (image text, text text, place text, met default 0)")
        spool.execute("create index by_image on texts (image)")
        for where, record in read_objects(texts, source.encoding):
            text, ids = record.get("text"), record.get("image_ids")
            if not isinstance(text, str) or not isinstance(ids, list | None):
                yield Row(where, {}, fault="it needs a text and a list of image_ids")
            elif not clean(text):
                yield Row(where, {}, fault="its text is empty")
            elif not ids:
                yield Row(where, given | {"text": [clean(text)]})
            else:
                pairs = [(clean(key), clean(text), clean(where)) for key in ids]
                spool.executemany("insert into texts values (?, ?, ?, 0)", pairs)
        for where, key, span in _image_lines(images):
            if span is None:
                yield Row(where, {}, fault="it is not an id, a tab and base64")
                continue
            found = spool.execute("select text from texts where image = ? order by rowid", [key])
            cells = {"text": captions} if (captions := [text for (text,) in found]) else {}
            spool.execute("update texts set met = 1 where image = ?", [key])
            yield Row(where, given | cells, embedded=(Embedded(f"{images}/{key}", span),))
        for key, where in spool.execute("select image, place from texts where not met"):
            yield Row(where, {}, fault=f"image {key} is not in {images.name}")


def _image_lines(path: Path) -> Iterator[tuple[str, str, Span | None]]:
    """Only a line's start is held, however long it is."""
    with path.open("rb") as file:
        read = partial(file.readline, 1 << 20)
        for number, start in enumerate(iter(read, b""), 1):
            offset, last = file.tell() - len(start), start
            while last and not last.endswith(b"\n"):
                last = read()
            key, _, data = start.partition(b"\t")
            first = offset + len(key) + 1
            span = Span(path, first, file.tell() - first, is_base64=True) if data.strip() else None
            if start.strip():
                yield f"{path} row {number}", key.decode("utf-8-sig", "replace").strip(), span
