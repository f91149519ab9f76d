"""Parquet, with media as paths or as the bytes that Hugging Face datasets embeds."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from corpus.addresses import is_url
from corpus.digests import sha256
from corpus.errors import InputError
from corpus.records import KINDS
from corpus.settings import Source
from pipelines.importing import img2dataset, limits
from pipelines.importing.columns import LEADING_COLUMNS, Columns
from pipelines.importing.embedded import Embedded
from pipelines.importing.rows import SPLITS, Row

ROWS_AT_ONCE = 32  # each may hold a photo
HUB_NAME = re.compile(r"([a-z]+)-\d{5}-of-\d{5}")


def read(path: Path, source: Source, columns: Columns) -> Iterator[Row]:
    with opened(path) as file:
        yield from _read(file, path, columns, "url" in source.columns)


@contextmanager
def opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # Without a buffer size, a whole row group's images are read at once.
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet ({error})") from None


def records(file: pq.ParquetFile, path: Path, names: list[str]) -> Iterator[dict[str, Any] | None]:
    """None stands for a row that is too large to be looked at."""
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        size = sum(
            chunk.total_uncompressed_size + chunk.num_values * 4  # repeats are stored as a count
            for chunk in map(group.column, range(group.num_columns))
            if any(f"{chunk.path_in_schema}.".startswith(f"{name}.") for name in names)
        )
        if size > limits.MAX_ROW_GROUP:
            raise InputError(
                f"{path.name}: row group {number + 1} unpacks to "
                f"{limits.over(limits.MAX_ROW_GROUP)}; write it with a smaller row_group_size"
            )
        # One value may be nearly all of the group, and may be repeated in every row.
        at_once = max(1, min(ROWS_AT_ONCE, limits.MAX_CLIP // (size + 1)))
        for batch in file.iter_batches(at_once, [number], names, use_threads=False):
            is_too_large = batch.nbytes > limits.MAX_CLIP * len(batch)
            yield from [None] * len(batch) if is_too_large else batch.to_pylist()


def _read(file: pq.ParquetFile, path: Path, columns: Columns, maps_url: bool) -> Iterator[Row]:
    header = tuple(file.schema_arrow.names)
    meanings = {name: to for name, to in zip(header, columns.of(header), strict=True) if to}
    columns.check_mapping()
    if LEADING_COLUMNS.isdisjoint(meanings.values()):
        raise columns.no_header([header])
    is_downloaded = set(header).issuperset(img2dataset.FIELDS)
    is_downloaded &= any(pa.types.is_binary(field.type) for field in file.schema_arrow)
    extra = (*img2dataset.FIELDS, "sha256") if is_downloaded else ()
    names = [name for name in header if name in meanings or name in extra]
    columns.ignore(set(header).difference(names))
    classes = {name: _class_names(file, name) for name in meanings if meanings[name] == "label"}
    named = HUB_NAME.match(path.name)
    split = SPLITS.get(named[1]) if named else None
    for number, record in enumerate(records(file, path, names), 1):
        where, address = f"{path} row {number}", ""
        if record is None:
            yield Row(where, {}, fault=f"the row is {limits.over(limits.MAX_CLIP)}")
            continue
        if is_downloaded:
            if fault := img2dataset.fault_of(record):
                yield Row(where, {}, fault=fault)
                continue
            address = str(record["url"] if maps_url else record.pop("url"))
        embedded = []
        for kind in KINDS:
            blobs: list[bytes] = []
            for name in (name for name, column in meanings.items() if column == kind):
                record[name] = _take_bytes(record[name], blobs)
            for blob in blobs:
                # Named by content: a takedown of this place must not hit what moves into the row.
                place = address if is_url(address) else f"{path}/{sha256(blob)[:16]}"
                embedded.append(Embedded(place, blob, record.get("sha256"), kind))
        for name, known in classes.items():
            if known:
                numbers = record[name] if isinstance(record[name], list) else [record[name]]
                record[name] = list(map(known.get, numbers))  # -1 is no class
        cells = columns.fill(
            header, (record.get(n) if n in meanings else None for n in header), where
        )
        if cells or embedded or len(names) < len(header):  # an unread column may be filled
            if split:
                cells.setdefault("split", [split])
            yield Row(where, cells, path.parent, tuple(embedded))
    columns.finish()


def _take_bytes(cell: Any, blobs: list[bytes]) -> list[object]:
    """Moves the embedded files to `blobs`, and returns the paths of the others."""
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
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        features = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return dict(enumerate(features[name].get("feature", features[name])["names"]))
    return {}
