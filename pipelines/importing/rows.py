"""Turn one row, or one bare image, into a post."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from corpus.addresses import is_url
from corpus.dates import read_date
from corpus.errors import UnreadableError
from corpus.logins import without_credentials
from corpus.records import KINDS, Kind, Media, Post, Split
from pipelines.importing import limits
from pipelines.importing.cells import is_blank
from pipelines.importing.columns import CONTENT_COLUMNS, Cells, Columns, repeats_header
from pipelines.importing.embedded import Embedded, EmbeddedMedia
from pipelines.importing.files import FileChecksums
from pipelines.importing.grouping import UNFETCHED
from pipelines.importing.paths import FileFinder, url_beside

SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "验证", "验证集", "开发集"), "val"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}


class Row(NamedTuple):
    """What every format gives."""

    where: str
    cells: Cells
    folder: Path | str = Path()
    """What the paths of its media are relative to. A text is a URL."""
    embedded: tuple[Embedded, ...] = ()
    fault: str | None = None
    """Why it must be set aside."""
    former_id: str | None = None
    """The post's id in the workspace that exported it."""


def table_row(
    columns: Columns, header: tuple[str, ...], values: Sequence[object], where: str, folder: Path
) -> Row | None:
    """None for a line that is no record."""
    if repeats_header(values, header):
        return None
    cells = columns.fill(header, values, where)
    return Row(where, cells, folder) if cells or not is_blank(values) else None


class RowReader:
    def __init__(self, source: str, files: FileChecksums, embedded: EmbeddedMedia) -> None:
        self._source = source
        self._files = files
        self._embedded = embedded
        self._finder = FileFinder()
        # An image comes once for each of its captions.
        self._media = lru_cache(maxsize=4096)(self._read_media)

    def post(self, row: Row) -> Post:
        """Raises UnreadableError for a row that must be set aside."""
        cells = row.cells
        if row.fault:
            raise UnreadableError(row.fault)
        if CONTENT_COLUMNS.isdisjoint(cells) and not row.embedded:
            raise UnreadableError("it has no image, text or title")
        one = {column: "; ".join(values) for column, values in cells.items()}
        for column, values in cells.items():
            if max(map(len, values)) > limits.MAX_CELL:
                raise UnreadableError(
                    f"its {column} is over the limit of {limits.MAX_CELL:,} characters"
                )
        media = [self._media(row.folder, name, k) for k in KINDS for name in cells.get(k, ())]
        media += map(self._embedded.add, row.embedded)
        return Post(
            source=self._source,
            url=without_credentials(one["url"]) if "url" in one else None,
            title=one.get("title", ""),
            texts=tuple(cells.get("text", ())),
            media=tuple(media),
            author=one.get("author"),
            published=read_date("published", one["published"]) if "published" in one else None,
            label=one.get("label"),
            split=_split(one["split"]) if "split" in one else None,
        )

    def _read_media(self, folder: Path | str, name: str, kind: Kind) -> Media:
        if is_url(name):
            return Media(UNFETCHED, name, kind)
        if isinstance(folder, str):
            return Media(UNFETCHED, url_beside(folder, name, kind), kind)
        path = self._finder.require(folder, name, kind)
        try:
            return Media(self._files.of_file(path, kind), str(path), kind)
        except UnreadableError as error:
            raise UnreadableError(f'{kind} "{name}": {error}') from None


def _split(cell: str) -> Split:
    if found := SPLITS.get(unicodedata.normalize("NFKC", cell).lower()):
        return found
    raise UnreadableError(f'split "{cell}" is not train, val or test')
