"""Turn one row, or one bare image, into a post."""

import os
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from corpus.dates import read_date
from corpus.errors import UnreadableError
from corpus.records import Media, Post, Split
from pipelines.importing.columns import CONTENT_COLUMNS, Cells
from pipelines.importing.embedded import Embedded, EmbeddedImages
from pipelines.importing.files import FileChecksums

SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "验证", "验证集", "开发集"), "val"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}


class Row(NamedTuple):
    """What every format gives."""

    where: str
    cells: Cells
    folder: Path = Path()
    """What the paths of its images are relative to."""
    embedded: tuple[Embedded, ...] = ()
    fault: str | None = None
    """Why it must be set aside."""
    former_id: str | None = None
    """The post's id in the workspace that exported it."""


class RowReader:
    def __init__(self, source: str, files: FileChecksums, embedded: EmbeddedImages) -> None:
        self._source = source
        self._files = files
        self._embedded = embedded
        # An image comes once for each of its captions.
        self._image = lru_cache(maxsize=4096)(self._read_image)

    def post(self, row: Row) -> Post:
        """Raises UnreadableError for a row that must be set aside."""
        cells = row.cells
        if row.fault:
            raise UnreadableError(row.fault)
        if CONTENT_COLUMNS.isdisjoint(cells) and not row.embedded:
            raise UnreadableError("it has no image, text or title")
        one = {column: "; ".join(values) for column, values in cells.items()}
        images = [self._image(row.folder, name) for name in cells.get("image", ())]
        images += map(self._embedded.add, row.embedded)
        return Post(
            source=self._source,
            url=one.get("url"),
            title=one.get("title", ""),
            texts=tuple(cells.get("text", ())),
            media=tuple(images),
            author=one.get("author"),
            published=read_date("published", one["published"]) if "published" in one else None,
            label=one.get("label"),
            split=_split(one["split"]) if "split" in one else None,
        )

    def _read_image(self, folder: Path, name: str) -> Media:
        if name.startswith(("http://", "https://")):
            raise UnreadableError(f'image "{name}" is a URL; download it and give its path')
        path = self._find(folder, name)
        try:
            return Media(self._files.of_image(path), str(path))
        except UnreadableError as error:
            raise UnreadableError(f'image "{name}": {error}') from None

    def _find(self, folder: Path, name: str) -> Path:
        """As written, or as Windows or macOS would have understood it."""
        for spelling in _spellings(name):
            if os.path.isfile(path := folder / spelling):  # noqa: PTH113  (never raises)
                return path
        raise UnreadableError(
            f'image "{name}" not found (paths are relative to the table\'s folder)'
        )


def _spellings(name: str) -> Iterator[str]:
    yield name
    yield (slashed := name.replace("\\", "/"))
    yield unicodedata.normalize("NFC", slashed)
    yield unicodedata.normalize("NFD", slashed)


def _split(cell: str) -> Split:
    if found := SPLITS.get(unicodedata.normalize("NFKC", cell).lower()):
        return found
    raise UnreadableError(f'split "{cell}" is not train, val or test')
