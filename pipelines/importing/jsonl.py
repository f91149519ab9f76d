"""JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from corpus.errors import InputError
from corpus.settings import Source
from pipelines.importing.columns import LEADING_COLUMNS, Columns
from pipelines.importing.rows import Row
from pipelines.importing.text_files import Lines, open_text


def read(path: Path, source: Source, columns: Columns) -> Iterator[Row]:
    folder, has_content = path.parent, False
    for where, record in read_objects(path, source.encoding):
        cells = columns.fill(tuple(record), record.values(), where)
        has_content = has_content or not LEADING_COLUMNS.isdisjoint(cells)
        if cells or any(record.values()):
            yield Row(where, cells, folder)
    columns.finish()
    if not has_content:
        raise InputError(
            f"{path.name}: no row has an image, text or title; say which key is which, "
            "as in --column text=NAME"
        )


def read_objects(path: Path, encoding: str) -> Iterator[tuple[str, dict[str, Any]]]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(Lines(file, path.name).rows(), 1):
            if line := line.lstrip("\ufeff").strip():  # joined files each bring their BOM
                where = f"{path} row {number}"
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError) as error:
                    raise InputError(
                        f"{where} is not JSON ({error}); each line must be one whole object"
                    ) from None
                if not isinstance(record, dict):
                    raise InputError(f"{where}: each line must be one JSON object")
                yield where, record
