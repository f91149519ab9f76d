"""Tell what a source's path holds, and read it as rows."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from corpus import media
from corpus.errors import InputError
from corpus.settings import Source
from pipelines.importing import chinese_clip, folders, img2dataset, shards, tables, url_lists
from pipelines.importing.rows import Row

CONVERSIONS = {
    **dict.fromkeys((".xls", ".et", ".ods"), "save it as .xlsx"),
    **dict.fromkeys((".zip", ".rar", ".7z", ".gz", ".tgz"), "unpack it first"),
    ".json": "write one object on each line, as jq -c '.[]' does, and name the file .jsonl",
}


def read_rows(path: Path, source: Source) -> Iterator[Row]:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path} does not exist (a site's URL starts with http:// or https://)")
    if path.is_dir():
        return _read_folder(path, source)
    if suffix in media.SUFFIXES:
        return iter([Row(str(path.parent), {"image": [path.name]}, path.parent)])
    if suffix == ".tar":
        return shards.read([path], source)
    if images := chinese_clip.images_file(path):
        return chinese_clip.read(images, source)
    if suffix in tables.READERS:
        return tables.read(path, source)
    if suffix == ".txt":
        return url_lists.read_lines(path, source)
    if suffix in CONVERSIONS:
        raise InputError(f"{path.name} cannot be imported: {CONVERSIONS[suffix]}")
    raise InputError(
        f"{path.name} cannot be imported: give a table ({', '.join(tables.READERS)}), "
        "a .txt list of URLs, a WebDataset .tar, an image or a folder"
    )


def _read_folder(folder: Path, source: Source) -> Iterator[Row]:
    files = list(folders.files_in(folder))
    if parents := {path.parent for path in filter(folders.is_image, files)}:
        if all(map(img2dataset.listing_of, parents)) and not any(map(folders.is_metadata, files)):
            # A shard whose downloads all failed has its listing and an empty folder.
            listed = (path.with_suffix("") for path in files if path.suffix == ".parquet")
            return shards.read(sorted(parents.union(filter(Path.is_dir, listed))), source)
        return folders.read(folder, files, source)
    if tars := [path for path in files if path.suffix.lower() == ".tar"]:
        return shards.read(tars, source)
    if pairs := dict.fromkeys(filter(None, map(chinese_clip.images_file, files))):
        return chain.from_iterable(chinese_clip.read(images, source) for images in pairs)
    if parts := [path for path in files if path.suffix.lower() == ".parquet"]:
        return chain.from_iterable(tables.read(part, source) for part in parts)
    if not any(map(folders.is_metadata, files)):
        for table in (path for path in files if path.suffix.lower() in tables.READERS):
            raise InputError(f"{folder.name} holds no image; to read {table}, import that file")
    return folders.read(folder, files, source)
