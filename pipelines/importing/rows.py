"""Turn one row, or one bare image, into a post."""

import os
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from corpus import media
from corpus.dates import read_date
from corpus.errors import UnreadableError
from corpus.records import Media, Post, Split
from pipelines.importing.files import FileChecksums
from pipelines.importing.tables import Row

SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def images_in(folder: Path) -> Iterator[Path]:
    """At any depth, in a fixed order, without hidden files."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir():
            yield from () if path.is_symlink() else images_in(path)
        elif path.suffix.lower() in media.SUFFIXES | media.UNREAD_SUFFIXES:
            yield path


class RowReader:
    def __init__(self, source: str, folder: Path, files: FileChecksums) -> None:
        self._source = source
        self._files = files
        self._folder = folder
        # An image comes once for each of its captions.
        self._image = lru_cache(maxsize=4096)(self._read_image)

    def post(self, row: Row) -> Post:
        """Raises UnreadableError for a row that must be set aside."""
        if not row.keys() & {"image", "text", "title"}:
            raise UnreadableError("it has no image, text or title")
        one = {column: "; ".join(values) for column, values in row.items()}
        return Post(
            source=self._source,
            url=one.get("url"),
            title=one.get("title", ""),
            texts=tuple(row.get("text", ())),
            media=tuple(map(self._image, row.get("image", ()))),
            author=one.get("author"),
            published=read_date("published", one["published"]) if "published" in one else None,
            label=one.get("label"),
            split=_split(one["split"]) if "split" in one else None,
        )

    def _read_image(self, name: str) -> Media:
        if name.startswith(("http://", "https://")):
            raise UnreadableError(f'image "{name}" is a URL; download it and give its path')
        path = self._find(name)
        try:
            return Media(self._files.of_image(path), str(path))
        except UnreadableError as error:
            raise UnreadableError(f'image "{name}": {error}') from None

    def _find(self, name: str) -> Path:
        """As written, or as Windows or macOS would have understood it."""
        slashed = name.replace("\\", "/")
        for spelling in (
            name,
            slashed,
            *(unicodedata.normalize(f, slashed) for f in ("NFC", "NFD")),
        ):
            if os.path.isfile(path := self._folder / spelling):  # noqa: PTH113  (never raises)
                return path
        raise UnreadableError(
            f'image "{name}" not found (paths are relative to the table\'s folder)'
        )


def _split(cell: str) -> Split:
    if found := SPLITS.get(unicodedata.normalize("NFKC", cell).lower()):
        return found
    raise UnreadableError(f'split "{cell}" is not train, val or test')
