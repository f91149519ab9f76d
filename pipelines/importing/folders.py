"""Image files, with their captions from a `metadata` table or from text files beside them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from corpus import media, progress
from corpus.errors import InputError
from corpus.records import KINDS
from corpus.settings import Source
from pipelines.importing import limits, tables
from pipelines.importing.cells import clean
from pipelines.importing.paths import FileFinder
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
    return media.is_image_name(path.name)


def is_metadata(path: Path) -> bool:
    return path.suffix.lower() in tables.READERS and path.stem.lower() == "metadata"


def read(folder: Path, files: Sequence[Path], source: Source) -> Iterator[Row]:
    listed: set[str] = set()
    metadata, finder = _metadata_among(files), FileFinder()
    for table in metadata:
        for row in tables.read(table, source):
            names = (name for kind in KINDS for name in row.cells.get(kind, ()))
            found = (finder.find(table.parent, name) for name in names)
            listed.update(os.path.normpath(path) for path in found if path)
            yield row
    captions = {path.with_suffix(""): path for path in files if path.suffix.lower() == ".txt"}
    bare, where = 0, str(folder)
    for image in filter(is_image, files):
        if listed and os.path.normpath(image) in listed:
            continue
        cells = {"image": [str(image.relative_to(folder))]}
        if captions and (caption := captions.get(image) or captions.get(image.with_suffix(""))):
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
    used: set[Path] = {*metadata, *filter(is_image, files)}
    used.update([captions[key] for p in used for key in (p, p.with_suffix("")) if key in captions])
    if others := [p for p in files if p not in used and os.path.normpath(p) not in listed]:
        some = ", ".join(str(path.relative_to(folder)) for path in others[:3])
        progress.note(f"{folder.name}: {len(others)} other file(s) were not read, such as {some}")


def _metadata_among(files: Sequence[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in filter(is_metadata, files):
        if (first := found.setdefault(path.parent, path)) != path:
            raise InputError(f"{first} and {path.name} describe one folder; import one of them")
    return list(found.values())
