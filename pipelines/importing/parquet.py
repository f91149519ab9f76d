"""Parquet, with images as paths or as the bytes that Hugging Face datasets embeds."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from corpus.digests import sha256
from corpus.errors import InputError
from corpus.settings import Source
from pipelines.importing.columns import CONTENT_COLUMNS, Columns
from pipelines.importing.embedded import Embedded
from pipelines.importing.rows import SPLITS, Row

ROWS_AT_ONCE = 32  # each may hold a photo
HUB_NAME = re.compile(r"([a-z]+)-\d{5}-of-\d{5}")


def read(path: Path, source: Source) -> Iterator[Row]:
    try:
        # Without a buffer size, a whole row group's images are read at once.
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield from _read(file, path, Columns(path.name, source.columns))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet ({error})") from None


def _read(file: pq.ParquetFile, path: Path, columns: Columns) -> Iterator[Row]:
    header = tuple(file.schema_arrow.names)
    meanings = {name: to for name, to in zip(header, columns.of(header), strict=True) if to}
    columns.check_mapping()
    if CONTENT_COLUMNS.isdisjoint(meanings.values()):
        raise columns.no_header()
    columns.ignore(set(header) - meanings.keys())
    classes = {name: _class_names(file, name) for name in meanings if meanings[name] == "label"}
    named = HUB_NAME.match(path.name)
    split = SPLITS.get(named[1]) if named else None
    batches = file.iter_batches(ROWS_AT_ONCE, columns=list(meanings), use_threads=False)
    for number, record in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        where = f"{path} row {number}"
        blobs: list[bytes] = []
        for name, column in meanings.items():
            if column == "image":
                record[name] = _take_bytes(record[name], blobs)
            elif isinstance(record[name], int) and classes.get(name):
                record[name] = classes[name].get(record[name])  # -1 is no class
        cells = columns.fill(header, map(record.get, header), where)
        if cells or blobs:
            if split:
                cells.setdefault("split", [split])
            # Named by content: a takedown of this place must not hit whatever moves into the row.
            images = tuple(Embedded(f"{path}/{sha256(blob)[:16]}", blob) for blob in blobs)
            yield Row(where, cells, path.parent, images)
    columns.finish()


def _take_bytes(cell: Any, blobs: list[bytes]) -> list[object]:
    """Moves the embedded images to `blobs`, and returns the paths of the others."""
    paths: list[object] = []
    for image in cell if isinstance(cell, list) else [cell]:
        if isinstance(image, dict) and image.keys() & {"bytes", "path"}:
            image = image.get("bytes") or image.get("path")
        if isinstance(image, bytes):
            blobs.append(image)
        else:
            paths.append(image)
    return paths


def _class_names(file: pq.ParquetFile, name: str) -> dict[int, str]:
    """Hugging Face stores a class as a number, and the names in the schema."""
    with suppress(KeyError, TypeError, ValueError):
        features = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return dict(enumerate(features[name]["names"]))
    return {}
