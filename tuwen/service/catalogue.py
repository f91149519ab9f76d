"""Where each image, video and sound lies in the batches and shards, by its SHA-256."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corpus.batches import OFFSETS, PACK
from corpus.errors import DamagedError
from corpus.parquet import read_parquet
from corpus.records import Kind, Line
from corpus.shards import IMAGES, TARS, Shard
from corpus.snapshots import Snapshot
from corpus.units import Unit, Units
from corpus.workspace import Workspace

Rows = NDArray[np.void]
ORIGINAL = np.dtype([("sha256", "V32"), ("offset", "i8"), ("size", "i4")])
PICTURE = np.dtype([*ORIGINAL.descr, ("jpeg_sha256", "V32"), ("kind", "u1")])
PICTURED: tuple[Kind, ...] = ("image", "image_b", "video")


class Stretch(NamedTuple):
    """Of one of a unit's files."""

    unit: Unit
    file: str
    sha256: str
    offset: int
    size: int

    def read(self) -> bytes:
        return self.unit.read_parts(self.file, {self.sha256: (self.offset, self.size)})[self.sha256]

    def read_unverified(self, start: int, end: int) -> bytes:
        """A piece of it, which has no checksum of its own."""
        store, url = self.unit.store, self.unit.url(self.file)
        try:
            path = url.removeprefix(store.url(""))
            data = store.read(path, self.offset + start, self.offset + end)
        except FileNotFoundError:
            data = b""
        if len(data) != end - start:
            raise DamagedError(self.unit.folder, f"{url} is missing or cut short")
        return data


class Catalogue:
    """It knows what is stored, and not what may be shown."""

    def __init__(
        self, workspace: Workspace, snapshot: Snapshot, earlier: "Catalogue | None" = None
    ) -> None:
        """Units that `earlier` has read are not read again."""
        self._originals: _Directory = _Directory.of(
            workspace,
            workspace.batches,
            snapshot.batches,
            _originals_in,
            earlier._originals if earlier else None,
        )
        self._pictures: _Directory = _Directory.of(
            workspace,
            workspace.shards,
            snapshot.shards,
            _pictures_in,
            earlier._pictures if earlier else None,
        )

    def original(self, checksum: str) -> Stretch | None:
        if not (found := self._originals.find(checksum)):
            return None
        unit, _, row = found
        return Stretch(unit, PACK, checksum, int(row["offset"]), int(row["size"]))

    def picture(self, checksum: str) -> Stretch | None:
        """The shard's JPEG of an image, or the middle frame of a video."""
        if not (found := self._pictures.find(checksum)):
            return None
        unit, _, row = found
        tar = TARS[PICTURED[row["kind"]]]
        jpeg = bytes(row["jpeg_sha256"]).hex()
        return Stretch(unit, tar, jpeg, int(row["offset"]), int(row["size"]))

    def lines(self, checksum: str) -> list[Line] | None:
        """None unless it is an image that has been through OCR."""
        if not (found := self._pictures.find(checksum)) or PICTURED[found[2]["kind"]] != "image":
            return None
        unit, number, _ = found
        lines = read_parquet(unit, IMAGES, ["lines"])["lines"][number].as_py()
        return lines and [Line(line["text"], tuple(line["box"])) for line in lines]


class _Directory:
    """The rows of many units, behind one sorted array of their checksums' first eight bytes."""

    def __init__(self, tables: dict[str, tuple[Unit, Rows]]) -> None:
        self._tables = tables
        self._numbered = list(tables.values())
        prefixes = [_prefixes(rows["sha256"].tobytes()) for _, rows in self._numbered]
        self._starts = np.cumsum([0, *map(len, prefixes)])
        merged = np.concatenate([_prefixes(b""), *prefixes])
        self._order = np.argsort(merged).astype(np.uint32)
        self._sorted = merged[self._order]

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        units: Units,
        names: Sequence[str],
        rows_in: Callable[[Unit], Rows],
        earlier: "_Directory | None",
    ) -> "_Directory":
        known = earlier._tables if earlier else {}
        if earlier and list(known) == list(names):
            return earlier

        def read(name: str) -> tuple[Unit, Rows] | None:
            try:
                return known.get(name) or ((unit := units[name]), rows_in(unit))
            except DamagedError as error:  # the other units' media can still be served
                workspace.note_damage(error)
                return None

        tables = zip(names, units.store.map(read, names), strict=True)
        return cls({name: table for name, table in tables if table})

    def find(self, checksum: str) -> tuple[Unit, int, Any] | None:
        """The newest unit that has it, the number of its row there, and that row."""
        key = bytes.fromhex(checksum)
        (prefix,) = _prefixes(key)
        first, last = self._sorted.searchsorted(prefix), self._sorted.searchsorted(prefix, "right")
        for place in sorted(self._order[first:last].tolist(), reverse=True):
            home = int(self._starts.searchsorted(place, "right")) - 1
            (unit, rows), number = self._numbered[home], place - int(self._starts[home])
            if bytes(rows[number]["sha256"]) == key:
                return unit, number, rows[number]
        return None


def _prefixes(checksums: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(checksums, np.uint64)[::4].copy()


def _originals_in(batch: Unit) -> Rows:
    return _to_rows(read_parquet(batch, OFFSETS), ORIGINAL)


def _pictures_in(shard: Unit) -> Rows:
    """The images come first, row for row as in their table."""
    images = read_parquet(shard, IMAGES, ["sha256", "offset", "size", "jpeg_sha256"])
    others = [
        (bytes.fromhex(key), part.offset, part.size, bytes.fromhex(part.sha256), number)
        for number, kind in enumerate(PICTURED[1:], 1)
        for key, parts in Shard(shard).clips(kind).items()
        for part in [parts[len(parts) // 2]]
    ]
    return np.concatenate([_to_rows(images, PICTURE), np.array(others, PICTURE)])


def _to_rows(table: pa.Table, layout: np.dtype[np.void]) -> Rows:
    rows = np.zeros(len(table), layout)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.endswith("sha256"):
            rows[name] = np.frombuffer(bytes.fromhex("".join(column.to_pylist())), "V32")
        else:
            rows[name] = column.to_numpy()
    return rows
