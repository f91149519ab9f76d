"""CSV and TSV."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from corpus.errors import InputError
from corpus.media import is_image_name
from corpus.settings import Source
from pipelines.importing import limits
from pipelines.importing.columns import HEADER_WITHIN_ROWS, Columns, plain
from pipelines.importing.rows import Row, table_row
from pipelines.importing.text_files import Lines, open_text

DELIMITERS = ",;\t|，"


def read(path: Path, source: Source, columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(limits.MAX_LINE)
    with open_text(path, source.encoding) as file:
        rest = Lines(file, path.name)
        top = list(islice(rest.rows(), HEADER_WITHIN_ROWS))
        readings = [_split(line, columns) for line in top]
        if (at := columns.find_header(names for _, names in readings)) is None:
            raise columns.no_header(names for _, names in readings)
        delimiter, header = readings[at]
        meanings = columns.of(header)
        columns.check_mapping()
        lines = chain(top[at + 1 :], rest)
        reader = csv.reader(
            lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True
        )
        number, file_name, folder = at + 1, str(path), path.parent
        try:
            for number, values in enumerate(reader, at + 2):
                rest.end_row()
                where = f"{file_name} row {number}"
                if len(values) > len(header) and "".join(values[len(header) :]).strip():
                    raise InputError(
                        f"{where} has {len(values)} cells under {len(header)} columns; "
                        f"a cell that holds {delimiter!r} needs double quotes around it"
                    )
                if _has_swallowed_rows(values, meanings, delimiter):
                    raise InputError(
                        f"{where}: a cell runs on into the rows below it; check its double quotes"
                    )
                if row := table_row(columns, header, values, where, folder):
                    yield row
        except csv.Error as error:
            raise InputError(
                f"{path.name} row {number + 1}: {error}; check its double quotes"
            ) from None
    columns.finish()


def _has_swallowed_rows(
    values: Sequence[str], meanings: Sequence[str | None], delimiter: str
) -> bool:
    """A stray quote opens a cell that the next one closes, however many rows lie between."""
    below = (line.split(delimiter) for cell in values for line in cell.splitlines()[1:])
    return any(
        column == "image" and is_image_name(cell)
        for cells in below
        if len(cells) == len(meanings) > 1
        for cell, column in zip(cells, meanings, strict=True)
    )


def _split(line: str, columns: Columns) -> tuple[str, tuple[str, ...]]:
    """The delimiter that makes most of a header of this line, and that header."""
    readings = {
        mark: next(csv.reader([line[:10_000]], delimiter=mark, skipinitialspace=True), [])
        for mark in DELIMITERS
    }
    delimiter = max(readings, key=lambda mark: columns.count_known(readings[mark]))
    return delimiter, tuple(map(plain, readings[delimiter]))
