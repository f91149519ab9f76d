"""The one rule of storage: a unit is files named by checksum, and a manifest that is put last."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from corpus.digests import seal, sha256, unseal
from corpus.errors import DamagedError, InputError
from corpus.records import Document, SetAside
from corpus.store import Result, Store

LONGEST_GAP = 4 << 20
"""Between two parts of a file. A shorter one costs less to read than another request."""


class File(Document):
    sha256: str
    size: int


class Manifest(Document):
    files: dict[str, File]
    counts: dict[str, int]
    set_aside: tuple[SetAside, ...]
    details: dict[str, Any]


class Tally(Document):
    """What a step did: units made and reused, the posts in those made, records set aside."""

    made: int = 0
    reused: int = 0
    posts: int = 0
    set_aside: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: count + getattr(other, name) for name, count in self})


@dataclass(frozen=True)
class Unit:
    """A committed unit."""

    store: Store
    folder: str
    manifest: Manifest

    @property
    def name(self) -> str:
        return PurePosixPath(self.folder).name

    def url(self, file: str) -> str:
        return self.store.url(self._path(file))

    def read(self, file: str) -> bytes:
        whole = self.manifest.files[file]
        return self.read_parts(file, {whole.sha256: (0, whole.size)})[whole.sha256]

    def read_parts(self, file: str, places: Mapping[str, tuple[int, int]]) -> dict[str, bytes]:
        """Parts of a file, given their offset and size by SHA-256. Neighbours are one request."""
        parts = dict.fromkeys(places, b"")
        for span, keys in _spans(places):
            with self._expecting(file):
                data = self.store.read_fixed(self._path(file), self.manifest.files[file].size, span)
            for key in keys:
                offset, size = places[key]
                parts[key] = data[offset - span.start : offset - span.start + size]
                if sha256(parts[key]) != key:
                    raise self._mismatch(file)
        return parts

    def pieces(self, file: str) -> Iterator[bytes]:
        """Straight from the store. Damage shows only after the last."""
        whole, checksum = self.manifest.files[file], hashlib.sha256()
        with self._expecting(file):
            for piece in self.store.pieces(self._path(file), whole.size):
                checksum.update(piece)
                yield piece
        if checksum.hexdigest() != whole.sha256:
            raise self._mismatch(file)

    def faults(self) -> dict[str, str]:
        """What is wrong with each damaged file, by its path."""
        faults = {}
        for file, whole in self.manifest.files.items():
            try:
                deque(self.pieces(file), maxlen=0)
                if whole.size and self.store.size(self._path(file)) != whole.size:
                    faults[self._path(file)] = f"{self.url(file)} has grown"
            except DamagedError as error:
                faults[self._path(file)] = error.fault
        return faults

    @contextmanager
    def _expecting(self, file: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise DamagedError(self.folder, f"{self.url(file)} is missing") from None

    def _mismatch(self, file: str) -> DamagedError:
        self.store.drop_copy(self._path(file))
        return DamagedError(self.folder, f"{self.url(file)} does not match its checksum")

    def _path(self, file: str) -> str:
        checksum = self.manifest.files[file].sha256
        return f"{self.folder}/{checksum}{PurePosixPath(file).suffix}"


def _spans(places: Mapping[str, tuple[int, int]]) -> list[tuple[range, list[str]]]:
    """Stretches of a file, and the parts in each."""
    spans: list[tuple[range, list[str]]] = []
    for offset, size, key in sorted((*place, key) for key, place in places.items() if place[1]):
        is_near = spans and offset - spans[-1][0].stop <= LONGEST_GAP
        span, keys = spans.pop() if is_near else (range(offset, offset), [])
        keys.append(key)
        spans.append((range(span.start, max(span.stop, offset + size)), keys))
    return spans


@dataclass(frozen=True)
class Units:
    """The units of one kind."""

    store: Store
    kind: str

    def committed(self) -> set[str]:
        names = self.store.list(self.kind)
        return {name.removesuffix(".json") for name in names if name.endswith(".json")}

    def __contains__(self, name: str) -> bool:
        return self.store.exists(f"{self.kind}/{name}.json")

    def __getitem__(self, name: str) -> Unit:
        folder = f"{self.kind}/{name}"
        try:
            manifest = Manifest.model_validate(unseal(self._read_manifest(f"{folder}.json")))
        except (FileNotFoundError, ValueError):
            fault = f"{self.store.url(folder)}.json is missing or unreadable"
            raise DamagedError(folder, fault) from None
        return Unit(self.store, folder, manifest)

    def each(self, names: Iterable[str]) -> Iterator[Unit]:
        """In order. On S3, several are fetched at once."""
        return self.store.map(self.__getitem__, names)

    def map(self, read: Callable[[Unit], Result], names: Iterable[str]) -> Iterator[Result]:
        """What `read` makes of each unit, in order. On S3 it runs in several threads."""
        return self.store.map(lambda name: read(self[name]), names)

    def commit(
        self,
        name: str,
        files: Mapping[str, bytes],
        counts: Mapping[str, int] | None = None,
        set_aside: Sequence[SetAside] = (),
        details: Mapping[str, Any] | None = None,
    ) -> bool:
        """Store a unit. False if one of this name came first, and stands."""
        manifest = Manifest(
            files={file: File(sha256=sha256(data), size=len(data)) for file, data in files.items()},
            counts=dict(counts or {}),
            set_aside=tuple(set_aside),
            details=dict(details or {}),
        )
        unit = Unit(self.store, f"{self.kind}/{name}", manifest)
        by_path = {unit._path(file): data for file, data in files.items()}
        deque(self.store.map(lambda item: self.store.put(*item), by_path.items()), maxlen=0)
        return self.store.put(f"{unit.folder}.json", seal(manifest.model_dump(mode="json")))

    def delete(self, *names: str) -> None:
        """The manifests go first, so that what a kill leaves is no unit."""
        self.store.delete(*(f"{self.kind}/{name}.json" for name in names))
        self.store.delete_folder(*(f"{self.kind}/{name}" for name in names))

    def _read_manifest(self, path: str) -> bytes:
        return self.store.read_fixed(path)


class Series(Units):
    """Numbered units: the states of something that changes, or the pieces of work in progress."""

    def names(self) -> list[str]:
        """Oldest first."""
        return sorted(self.committed())

    def newest(self) -> Unit | None:
        names = self.names()
        return self[names[-1]] if names else None

    def append(self, files: Mapping[str, bytes], details: Mapping[str, Any] | None = None) -> None:
        listed = self.store.list(self.kind)
        numbers = (int(entry.removesuffix(".json")) for entry in listed if entry.endswith(".json"))
        name = f"{max(numbers, default=0) + 1:010}"
        if name in listed:  # a kill has left files there
            self.store.delete_folder(f"{self.kind}/{name}")
        self.commit(name, files, details=details)

    def drop_older(self) -> None:
        self.delete(*self.names()[:-1])

    def clear(self) -> None:
        self.store.delete(*(f"{self.kind}/{name}.json" for name in self.names()))
        self.store.delete_folder(self.kind)

    def _read_manifest(self, path: str) -> bytes:
        return self.store.read(path)  # numbers are used again


def units_of(store: Store, unit: str) -> tuple[Units, str]:
    """The kind and the name of a unit that is given by its folder."""
    kind, _, name = unit.rpartition("/")
    return Units(store, kind), name


def find_by_prefix(names: Iterable[str], prefix: str, option: str, what: str) -> str:
    """People give a unit by the start of its name."""
    found = [name for name in names if prefix and name.startswith(prefix)]
    if len(found) != 1:
        raise InputError(f'{option} "{prefix}" is not one {what}\'s id; `tuwen status` lists them')
    return found[0]
