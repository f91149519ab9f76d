"""The one rule of storage: a unit is files named by checksum, and a manifest that is put last."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from corpus.digests import seal, sha256, unseal
from corpus.errors import DamagedError, InputError
from corpus.records import Document, SetAside
from corpus.store import Result, Store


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
        """Parts of a file, given their offset and size by SHA-256, in one request."""
        if not any(size for _, size in places.values()):
            return dict.fromkeys(places, b"")
        start = min(offset for offset, _ in places.values())
        end = max(offset + size for offset, size in places.values())
        try:
            span = self.store.read(self._path(file), start, end)
        except FileNotFoundError:
            raise DamagedError(self.folder, f"{self.url(file)} is missing") from None
        parts = {key: span[at - start : at - start + size] for key, (at, size) in places.items()}
        if any(sha256(part) != checksum for checksum, part in parts.items()):
            raise DamagedError(self.folder, f"{self.url(file)} does not match its checksum")
        return parts

    def faults(self) -> dict[str, str]:
        """What is wrong with each damaged file, by its path."""
        faults = {}
        for file, whole in self.manifest.files.items():
            try:
                self.read(file)
                if whole.size and self.store.size(self._path(file)) != whole.size:
                    faults[self._path(file)] = f"{self.url(file)} has grown"
            except DamagedError as error:
                faults[self._path(file)] = error.fault
        return faults

    def _path(self, file: str) -> str:
        checksum = self.manifest.files[file].sha256
        return f"{self.folder}/{checksum}{PurePosixPath(file).suffix}"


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
            manifest = Manifest.model_validate(unseal(self.store.read(f"{folder}.json")))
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
        for file, data in files.items():
            self.store.put(unit._path(file), data)
        return self.store.put(f"{unit.folder}.json", seal(manifest.model_dump(mode="json")))

    def delete(self, name: str) -> None:
        """The manifest goes first, so that what a kill leaves is no unit."""
        self.store.delete(f"{self.kind}/{name}.json")
        self.store.delete_folder(f"{self.kind}/{name}")


class Series(Units):
    """Numbered units: the states of something that changes, or the pieces of work in progress."""

    def names(self) -> list[str]:
        """Oldest first."""
        return sorted(self.committed())

    def newest(self) -> Unit | None:
        names = self.names()
        return self[names[-1]] if names else None

    def append(self, files: Mapping[str, bytes], details: Mapping[str, Any] | None = None) -> None:
        name = f"{int(max(self.committed(), default=0)) + 1:010}"
        self.store.delete_folder(f"{self.kind}/{name}")  # a kill may have left files there
        self.commit(name, files, details=details)

    def drop_older(self) -> None:
        for name in self.names()[:-1]:
            self.delete(name)

    def clear(self) -> None:
        for name in self.names():
            self.delete(name)
        self.store.delete_folder(self.kind)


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
