"""Read a CSV or JSONL file as numbered rows of text."""

import csv
import json
import math
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import TextIO

from corpus import progress
from corpus.errors import InputError
from corpus.records import storable

CONTENT_COLUMNS = frozenset({"image", "text", "title"})
COLUMNS = CONTENT_COLUMNS | {"label", "split", "url", "author", "published"}
OTHER_MEDIA_COLUMNS = frozenset({"video", "audio", "image_b"})
SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 20

Row = dict[str, list[str]]
"""A row's filled cells by column. JSONL may give several images or texts in a list."""


def read_table(path: Path, encoding: str) -> Iterator[tuple[int, Row]]:
    reader = _jsonl_rows if path.suffix.lower() in (".jsonl", ".ndjson") else _csv_rows
    ignored: set[str] = set()
    try:
        with path.open(encoding=encoding, newline="") as file:
            for number, cells in reader(file, path):
                row = _fill(cells, ignored, f"{path.name} row {number}")
                if row:
                    yield number, row
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text ({error}); name its encoding "
            "with --encoding, such as gb18030 for a table from Chinese Excel"
        ) from None
    if ignored:
        progress.note(f"{path.name}: ignored the column(s) {', '.join(sorted(ignored))}")


def _csv_rows(file: TextIO, path: Path) -> Iterator[tuple[int, Iterable[tuple[str, object]]]]:
    above, delimiter, header = _find_header(file, path)
    csv.field_size_limit(1 << 26)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True)
    number = above
    try:
        for number, cells in enumerate(reader, above + 1):
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{path.name} row {number} has {len(cells)} cells under {len(header)} columns; "
                    f"a cell that holds {delimiter!r} needs double quotes around it"
                )
            # Joined tables repeat their header.
            if any(_column(a) != b for a, b in zip_longest(cells, header, fillvalue="")):
                yield number, zip(header, cells, strict=False)
    except csv.Error as error:
        raise InputError(
            f"{path.name} row {number + 1}: {error}; check its double quotes"
        ) from None


def _find_header(file: TextIO, path: Path) -> tuple[int, str, list[str]]:
    """The first line that names a content column; a title may stand above it."""
    for number, line in enumerate(islice(iter(file.readline, ""), HEADER_WITHIN_LINES), 1):
        readings = {
            mark: list(
                map(
                    _column,
                    next(csv.reader([line[:10_000]], delimiter=mark, skipinitialspace=True), []),
                )
            )
            for mark in DELIMITERS
        }
        delimiter = max(readings, key=lambda mark: len(COLUMNS.intersection(readings[mark])))
        header = readings[delimiter]
        if CONTENT_COLUMNS.intersection(header):
            return number, delimiter, header
    raise InputError(
        f"{path.name}: no header line names an image, text or title column "
        f"(the columns that are read: {', '.join(sorted(COLUMNS))})"
    )


def _jsonl_rows(file: TextIO, path: Path) -> Iterator[tuple[int, Iterable[tuple[str, object]]]]:
    for number, line in enumerate(file, 1):
        if line.strip():
            try:
                record = json.loads(line)
            except ValueError as error:
                raise InputError(f"{path.name} row {number} is not JSON ({error})") from None
            if not isinstance(record, dict):
                raise InputError(f"{path.name} row {number}: each line must be one JSON object")
            yield number, ((_column(key), value) for key, value in record.items())


def _fill(cells: Iterable[tuple[str, object]], ignored: set[str], where: str) -> Row:
    row: Row = {}
    for column, cell in cells:
        values = [
            value for value in (cell if isinstance(cell, list) else [cell]) if value is not None
        ]
        filled = [text for value in values if (text := _clean(value))]
        if not filled:
            continue
        if column in OTHER_MEDIA_COLUMNS:
            raise InputError(f"{where}: the {column} column cannot be imported; only images can")
        if column not in COLUMNS:
            ignored.add(column or "(unnamed)")
        elif any(isinstance(value, dict | list) for value in values):
            raise InputError(f"{where}: {column} must be text or a list of texts")
        else:
            row.setdefault(column, []).extend(filled)
    return row


def _clean(cell: object) -> str:
    if isinstance(cell, float):  # pandas writes a missing value as NaN, and then 1 as 1.0
        cell = "" if math.isnan(cell) else int(cell) if cell.is_integer() else cell
    text = storable(str(cell)).replace("\xa0", " ")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def _column(name: str) -> str:
    return unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().lower()
