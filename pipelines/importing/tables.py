"""The reader for each kind of table."""

from collections.abc import Iterator
from pathlib import Path

from corpus.settings import Source
from pipelines.importing import delimited, jsonl, parquet, url_lists
from pipelines.importing.columns import Columns
from pipelines.importing.rows import Row


def _read_excel(path: Path, source: Source, columns: Columns) -> Iterator[Row]:
    from pipelines.importing import excel  # openpyxl is slow to load

    return excel.read(path, columns)


READERS = {
    **dict.fromkeys((".csv", ".tsv"), delimited.read),
    **dict.fromkeys((".jsonl", ".ndjson"), jsonl.read),
    **dict.fromkeys((".xlsx", ".xlsm"), _read_excel),
    ".parquet": parquet.read,
}


def read(path: Path, source: Source) -> Iterator[Row]:
    columns = Columns(path.name, source.columns)
    rows = READERS[path.suffix.lower()](path, source, columns)
    return url_lists.with_urls_as_images(rows, columns, path.name)
