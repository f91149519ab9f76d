"""Ids, stamps and checksums in bulk: 16 bytes each, where a set of strings takes over 100."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.bytes_]
KEY = np.dtype("S16")
ABSENT = -1
_ENTRY = np.dtype([("key", KEY), ("number", ">i4")])
_SORTABLE = np.dtype(f"S{_ENTRY.itemsize}")


def to_keys(names: Iterable[str]) -> Keys:
    """Of a SHA-256 they keep the first 128 bits, as `digest` does."""
    return np.frombuffer(bytes.fromhex("".join([name[:32] for name in names])), KEY)


def to_names(keys: Keys) -> list[str]:
    """The inverse, for ids and stamps."""
    return keys.tobytes().hex(" ", KEY.itemsize).split()


class KeyTable:
    """A number for each key. It is a few sorted runs, each far shorter than the one before."""

    def __init__(self) -> None:
        self._runs: list[Keys] = []

    def add(self, keys: Keys, numbers: int | NDArray[np.int32] = 0) -> None:
        """Of a key that is added twice, either number may be found."""
        if not len(keys):
            return
        entries = np.empty(len(keys), _ENTRY)
        entries["key"], entries["number"] = keys, numbers
        run = entries.view(_SORTABLE)
        while self._runs and len(self._runs[-1]) < 4 * len(run):
            run = np.concatenate([self._runs.pop(), run])
        run.sort(kind="stable")  # which merges what is sorted already
        self._runs.append(run)

    def find(self, keys: Keys) -> NDArray[np.int32]:
        """Each one's number, or ABSENT."""
        numbers = np.full(len(keys), ABSENT, np.int32)
        for run in self._runs:
            nearest = run.take(run.searchsorted(keys), mode="clip").view(_ENTRY)
            np.copyto(numbers, nearest["number"], where=nearest["key"] == keys)
        return numbers

    def has(self, keys: Keys) -> NDArray[np.bool_]:
        return self.find(keys) > ABSENT


class DistinctKeys:
    """Counts them."""

    def __init__(self) -> None:
        self._seen = KeyTable()
        self.count = 0

    def add(self, keys: Keys) -> None:
        new = np.unique(keys[~self._seen.has(keys)])
        self._seen.add(new)
        self.count += len(new)


class Checksums:
    """Whole SHA-256s, in 32 bytes each."""

    def __init__(self, checksums: Iterable[str]) -> None:
        self._packed = bytes.fromhex("".join(checksums))

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed.hex(" ", 32).split())

    def __bool__(self) -> bool:
        return bool(self._packed)
