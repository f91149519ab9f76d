"""WebDataset tars, as img2dataset and `export shards` write them. Nothing is unpacked.

With `--output_format files`, img2dataset writes a folder in place of each tar.
"""

import io
import json
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any

from corpus import media
from corpus.addresses import is_url
from corpus.errors import InputError, UnreadableError
from corpus.records import KINDS, Kind
from corpus.settings import Source
from pipelines.importing import img2dataset, limits, parquet
from pipelines.importing.columns import Columns
from pipelines.importing.embedded import Embedded, Span
from pipelines.importing.rows import Row
from pipelines.importing.text_files import encoding_of

Members = dict[str, Span]
"""The files of one sample, by suffix."""

OWN_FIELDS = frozenset({"id", "texts", "sha256"})
POST_FIELDS = ("url", "title", "texts", "author", "published", "label", "split")


def read(paths: Sequence[Path], source: Source) -> Iterator[Row]:
    columns = Columns(paths[0].name if len(paths) == 1 else "the shards", source.columns)
    is_second = {path: path.name.startswith("image_b-") for path in paths}
    firsts, seconds = (
        _whole_posts(_rows([path for path in paths if is_second[path] == side], source, columns))
        for side in (False, True)
    )
    yield from _both_sides(firsts, seconds)
    columns.finish()


def _rows(paths: Sequence[Path], source: Source, columns: Columns) -> Iterator[Row]:
    for path in paths:
        for key, members in _files(path) if path.is_dir() else _samples(path):
            where = f"{path} sample {key}"
            try:
                yield _row(where, f"{path}/{key}", members, source, columns)
            except UnreadableError as error:
                yield Row(where, {}, fault=str(error))
        if listing := img2dataset.listing_of(path):
            yield from _failures(path, listing)


def _failures(shard: Path, listing: Path) -> Iterator[Row]:
    with parquet.opened(listing) as file:
        for record in filter(None, parquet.records(file, listing, img2dataset.FIELDS)):
            if fault := img2dataset.fault_of(record):
                yield Row(f"{shard} sample {record['key']}", {}, fault=fault)


def _files(folder: Path) -> Iterable[tuple[str, Members]]:
    samples: dict[str, Members] = {}
    for path in sorted(folder.iterdir()):
        if path.is_file() and not path.name.startswith("."):
            span = Span(path, 0, path.stat().st_size)
            samples.setdefault(path.stem, {})[path.suffix.lower()] = span
    return samples.items()


class _Headers(io.BufferedReader):
    """tarfile reads an extended header whole, however long it claims to be."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= limits.MAX_LINE:
            raise tarfile.ReadError(f"a header is over the limit of {limits.MAX_LINE:,} bytes")
        return super().read(size)


def _samples(path: Path) -> list[tuple[str, Members]]:
    """From the headers alone. In a tar made by hand, a sample's files may stand apart."""
    samples: list[tuple[str, Members]] = []
    latest: dict[str, Members] = {}
    try:
        with _Headers(io.FileIO(path)) as file, tarfile.open(fileobj=file, mode="r:") as tar:
            for member in tar:
                name = PurePosixPath(member.name)
                if member.isdir() or not name.suffix or name.name.startswith("."):
                    continue
                key, suffix = str(name.with_suffix("")), name.suffix.lower()
                if key not in latest or suffix in latest[key]:
                    latest[key] = {}
                    samples.append((key, latest[key]))
                if member.isreg():  # a link is not followed
                    latest[key][suffix] = Span(path, member.offset_data, member.size)
            file.seek(tar.offset)  # tarfile takes a cut or damaged header for the end
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it breaks off")
    except (tarfile.TarError, RecursionError) as error:
        raise InputError(f"{path.name} is not a whole, uncompressed tar ({error})") from None
    return samples


def _row(where: str, place: str, members: Members, source: Source, columns: Columns) -> Row:
    suffixes = [suffix for suffix in members if suffix in media.SUFFIXES]
    if not suffixes:
        raise UnreadableError("it has no image file")
    fields = _fields(members)
    original, former_id = fields.get("sha256"), None
    kind: Kind = "image_b" if "image_b_url" in fields else "image"
    contents = {suffix: members[suffix] for suffix in suffixes}
    if fields.keys() >= OWN_FIELDS | {f"{kind}_url"}:
        if ".npz" in members:  # its JPEG is only a picture of these
            contents = {".npz": members[".npz"]._replace(is_npz=True)}
        address, former_id = fields[f"{kind}_url"], str(fields["id"])
        fields = {name: fields.get(name) for name in POST_FIELDS}
        fields["text"] = fields.pop("texts")
    else:
        address = fields.get("url")  # img2dataset's is the image's, not a post's
        if "url" not in source.columns:
            fields.pop("url", None)
        for suffix, column in ((".txt", "text"), (".cls", "label")):
            if suffix in members:
                fields[column] = _text(members[suffix], source.encoding, where)
    fields |= dict.fromkeys(KINDS)  # so that no field is taken for a path
    filled = columns.fill(tuple(fields), fields.values(), where)
    cells = {column: values for column, values in filled.items() if column not in KINDS}
    url = address if isinstance(address, str) and is_url(address) else None
    images = tuple(
        Embedded(url or place + suffix, content, str(original or ""), kind)
        for suffix, content in contents.items()
    )
    return Row(where, cells, embedded=images, former_id=former_id)


def _fields(members: Members) -> dict[str, Any]:
    try:
        fields = json.loads(_small(members[".json"], ".json")) if ".json" in members else {}
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"its .json is not JSON ({error})") from None
    if not isinstance(fields, dict):
        raise UnreadableError("its .json is not one JSON object")
    return fields


def _small(member: Span, what: str) -> bytes:
    if member.size > limits.MAX_LINE:
        raise UnreadableError(f"its {what} is over the limit of {limits.MAX_LINE:,} bytes")
    return member.read(limits.MAX_LINE)


def _text(member: Span, encoding: str, where: str) -> str:
    data = _small(member, "text")
    try:
        return data.decode(encoding_of(data, encoding))
    except UnicodeError as error:
        raise InputError(f"{where}: {error}; name the encoding with --encoding") from None


def _whole_posts(rows: Iterable[Row]) -> Iterator[Row]:
    """An export has a sample for each image of a post, one after another."""
    for former_id, group in groupby(rows, lambda row: row.former_id):
        if former_id is None:
            yield from group
        else:
            parts = list(group)
            yield parts[0]._replace(embedded=tuple(i for row in parts for i in row.embedded))


def _both_sides(firsts: Iterable[Row], seconds: Iterable[Row]) -> Iterator[Row]:
    """An export has a post's `image_b` in other tars than its images. Their bytes stay there."""
    waiting: dict[str | None, Row] = {}
    for row in seconds:
        if row.former_id is None or waiting.setdefault(row.former_id, row) is not row:
            yield row
    for row in firsts:
        second = waiting.pop(row.former_id, None)
        yield row._replace(embedded=row.embedded + second.embedded) if second else row
    yield from waiting.values()
