"""Image files, with their captions from a `metadata` table or from text files beside them."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from corpus import media, progress
from corpus.errors import InputError
from corpus.settings import Source
from pipelines.importing import limits, tables
from pipelines.importing.columns import clean
from pipelines.importing.kinds import KINDS
from pipelines.importing.rows import Row
from pipelines.importing.text_files import open_text


def files_in(folder: Path) -> Iterator[Path]:
    """At any depth, in a fixed order, without hidden files."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir():
            yield from () if path.is_symlink() else files_in(path)
        else:
            yield path


def is_image(path: Path) -> bool:
    return path.suffix.lower() in media.SUFFIXES


def is_metadata(path: Path) -> bool:
    return path.suffix.lower() in tables.READERS and path.stem.lower() == "metadata"


def read(folder: Path, files: Sequence[Path], source: Source) -> Iterator[Row]:
    listed: set[str] = set()
    metadata = _metadata_among(files)
    for table in metadata:
        for row in tables.read(table, source):
            names = (name for kind in KINDS for name in row.cells.get(kind, ()))
            listed.update(_spelled(table.parent / name) for name in names)
            yield row
    captions = {path.with_suffix(""): path for path in files if path.suffix.lower() == ".txt"}
    bare, where = 0, str(folder)
    for image in filter(is_image, files):
        if listed and _spelled(image) in listed:
            continue
        cells = {"image": [str(image.relative_to(folder))]}
        if captions and (caption := captions.get(image.with_suffix(""))):
            with open_text(caption, source.encoding) as file:
                if text := clean(file.read(limits.MAX_CELL + 2).removeprefix("\ufeff")):
                    cells["text"] = [text]
        bare += "text" not in cells
        yield Row(where, cells, folder)
    unread = (
        p for p in files if p.suffix.lower() in {*tables.READERS, ".tar"} and p not in metadata
    )
    if bare:
        hint = f"; {other} is read only if you import it" if (other := next(unread, None)) else ""
        progress.note(f"{folder.name}: {bare} image(s) have no caption{hint}")


def _metadata_among(files: Sequence[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in filter(is_metadata, files):
        if (first := found.setdefault(path.parent, path)) != path:
            raise InputError(f"{first} and {path.name} describe one folder; import one of them")
    return list(found.values())


def _spelled(path: Path) -> str:
    """The same for every spelling by which a table can find the file."""
    return unicodedata.normalize("NFC", os.path.normpath(str(path).replace("\\", "/")))
