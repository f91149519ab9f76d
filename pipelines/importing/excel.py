"""Excel workbooks: the first visible sheet that has a header."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.datetime import from_excel
from openpyxl.utils.escape import unescape

from corpus import progress
from corpus.errors import InputError
from pipelines.importing import limits
from pipelines.importing.columns import HEADER_WITHIN_ROWS, Columns, plain
from pipelines.importing.rows import Row, table_row
from pipelines.importing.workbook_parts import CheckedZip

# A date whose cell has lost its format, from 1927 to 2119. A smaller number may be a year.
DAY_NUMBERS = (10_000, 80_000)


def read(path: Path, columns: Columns) -> Iterator[Row]:
    try:
        yield from _read(path, columns)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the zip, its XML and each of its parts fail in their own ways
        raise InputError(
            f"{path.name} cannot be read as a workbook ({error}); "
            "save it again as .xlsx, without a password"
        ) from None


def _read(path: Path, columns: Columns) -> Iterator[Row]:
    with closing(_open(path, results=False)) as book:
        sheet, at, header = _find_sheet(book, columns)
        _say_what_is_read(path, book, sheet.title)
        meanings = columns.of(header)
        columns.check_mapping()
        for number, row in islice(enumerate(_calculated(path, sheet), 1), at + 1, None):
            where = f'{path} sheet "{sheet.title}" row {number}'
            if number > limits.MAX_SHEET_ROWS:
                raise InputError(f"{where} is over Excel's limit of {limits.MAX_SHEET_ROWS:,} rows")
            if not row:  # a stray cell far down leaves a million such
                continue
            values, fault = [], None
            for cell, column in zip(row, meanings, strict=False):
                values.append(_value(cell, book.epoch if column == "published" else None))
                if column and cell.data_type == "e":
                    fault = f"its {column} is the error {cell.value}"
                elif column and cell.data_type == "f":
                    fault = f"its {column} is a formula without a result; save the file in Excel"
            if any(cell.value is not None for cell in row[len(header) :]):
                columns.ignore([""])
            if record := table_row(columns, header, values, where, path.parent):
                yield record._replace(fault=fault)
    columns.finish()


def _open(path: Path, results: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        reader = ExcelReader(path, read_only=True, data_only=results, keep_links=False)
        reader.archive.close()
        reader.archive = CheckedZip(path)
        reader.read()
    book: Any = reader.wb
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs declare a sheet smaller than it is
    return book


def _find_sheet(book: Any, columns: Columns) -> tuple[Any, int, tuple[str, ...]]:
    seen = []
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            rows = islice(sheet.iter_rows(values_only=True), HEADER_WITHIN_ROWS)
            top = [tuple("" if name is None else plain(str(name)) for name in row) for row in rows]
            if (at := columns.find_header(top)) is not None:
                return sheet, at, top[at]
            seen += top
    raise columns.no_header(seen)


def _say_what_is_read(path: Path, book: Any, title: str) -> None:
    others = ", ".join(f'"{name}"' for name in book.sheetnames if name != title)
    progress.note(f'{path.name}: reading sheet "{title}"' + (f", not {others}" if others else ""))
    with ZipFile(path) as parts:
        if any(name.startswith("xl/media/") for name in parts.namelist()):
            progress.note(f"{path.name}: pasted pictures are not read; give their files' paths")


def _calculated(path: Path, sheet: Any) -> Iterator[Sequence[Any]]:
    """Rows with the results of their formulas; a formula that has none stays.

    Read for results alone, such a cell looks empty, so the file is opened both ways if need be.
    """
    with ExitStack() as stack:
        results = None
        for index, row in enumerate(sheet.iter_rows()):
            if results is None and any(cell.data_type == "f" for cell in row):
                book = stack.enter_context(closing(_open(path, results=True)))
                results = islice(book[sheet.title].iter_rows(), index, None)
                missing = (None, 0) if _is_uncalculated(path) else (None,)
            if results is None:
                yield row
            else:
                yield [
                    cell if result.value in missing and result.data_type == "n" else result
                    for cell, result in zip(row, next(results), strict=True)
                ]


def _is_uncalculated(path: Path) -> bool:
    """Libraries that cannot calculate save 0 as each result, and ask Excel to do it."""
    with CheckedZip(path) as parts, suppress(KeyError):
        return b'fullCalcOnLoad="1"' in parts.read("xl/workbook.xml")
    return False


def _value(cell: Any, epoch: datetime | None) -> object:
    """`epoch` is given where a number stands for a day."""
    value = cell.value
    if epoch and isinstance(value, int | float) and DAY_NUMBERS[0] <= value < DAY_NUMBERS[1]:
        value = from_excel(value, epoch)
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    if isinstance(value, float):
        return float(f"{value:.15g}")  # the digits that Excel shows
    return unescape(value) if isinstance(value, str) else value
