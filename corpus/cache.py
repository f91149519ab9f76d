"""Costly results, looked up by content and model, and so computed once."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress

import pyarrow as pa

from corpus.digests import digest
from corpus.keys import ABSENT, KeyTable, to_keys
from corpus.parquet import read_parquet, to_parquet
from corpus.store import Store
from corpus.units import Unit, Units

OCR, FEATURES = "ocr", "features"
KEYS = "keys.parquet"
VALUES = "values.parquet"
FULL_UNIT = 512
SMALL_UNITS = 16

Holders = dict[str, tuple[str, ...]]
"""For each batch or shard, the cache units among which its keys are."""


@dataclass(frozen=True)
class Cache:
    """One model's results."""

    store: Store
    kind: str
    model: str

    @property
    def units(self) -> Units:
        return Units(self.store, f"{self.kind}/{self.model}")

    @staticmethod
    def unit_name(keys: Iterable[str]) -> str:
        return digest(sorted(keys))

    def locate(self, keys: Iterable[str], among: Iterable[str] | None = None) -> dict[str, str]:
        """The unit, of some or of all, that holds each key. Keys that none holds are left out."""
        wanted = set(keys)
        found: dict[str, str] = {}
        for name, held in self.contents(among) if wanted else ():
            found |= dict.fromkeys(wanted.intersection(held), name)
        return found

    def contents(self, among: Iterable[str] | None = None) -> Iterator[tuple[str, list[str]]]:
        """The name and the keys of some units, or of all."""
        names = sorted(self.units.committed() if among is None else among)
        return self.units.map(lambda unit: (unit.name, _keys(unit)), names)

    def read(self, located: Mapping[str, str]) -> tuple[list[str], pa.Array]:
        """The keys that `locate` found, and their values in the same order."""
        return self.read_among(located, set(located.values()))

    def read_among(self, keys: Iterable[str], among: Iterable[str]) -> tuple[list[str], pa.Array]:
        """The same, for those of the keys that some units hold."""
        missing, found, values = set(keys), [], []
        for held, stored in self.units.map(_entries, sorted(among)):
            if rows := [row for row, key in enumerate(held) if key in missing]:
                found += [held[row] for row in rows]
                values.append(stored.take(rows))
                missing.difference_update(held)
        return found, pa.concat_arrays(values) if values else pa.array([])

    def read_unit(self, name: str) -> tuple[list[str], pa.Array]:
        return _entries(self.units[name])

    def commit(self, keys: list[str], values: pa.Array) -> None:
        files = {
            KEYS: to_parquet(pa.table({"key": keys})),
            VALUES: to_parquet(pa.table({"value": values})),
        }
        self.units.commit(self.unit_name(keys), files, {"entries": len(keys)})

    def compact(self) -> None:
        """Merge the small units that nightly runs leave, since a lookup opens every unit."""
        units = self.units.each(self.units.committed())
        sizes = {unit.name: unit.manifest.counts["entries"] for unit in units}
        small = sorted(name for name, size in sizes.items() if size < FULL_UNIT / 2)
        group: list[str] = []
        for name in small if len(small) >= SMALL_UNITS else ():
            group.append(name)
            if sum(map(sizes.__getitem__, group)) >= FULL_UNIT or name == small[-1]:
                held = self.contents(group)
                self._replace(group, {key: old for old, keys in held for key in keys})
                group = []

    def keep_only(self, wanted: KeyTable) -> None:
        for name, held in self.contents():
            if not (is_wanted := wanted.has(to_keys(held))).all():
                self._replace([name], dict.fromkeys(compress(held, is_wanted), name))

    def _replace(self, names: Iterable[str], located: Mapping[str, str]) -> None:
        if located:
            self.commit(*self.read(located))
        for name in set(names) - {self.unit_name(located)}:
            self.units.delete(name)


class Locations:
    """For many lookups in one cache, whose units it opens once."""

    def __init__(self, cache: Cache) -> None:
        self._units: list[str] = []
        self._numbers = KeyTable()
        for name, keys in cache.contents():
            self.add(name, keys)

    def add(self, unit: str, keys: Iterable[str]) -> None:
        self._numbers.add(to_keys(keys), len(self._units))
        self._units.append(unit)

    def locate(self, keys: Collection[str]) -> dict[str, str]:
        """As `Cache.locate`."""
        numbers = zip(keys, self._numbers.find(to_keys(keys)).tolist(), strict=True)
        return {key: self._units[number] for key, number in numbers if number != ABSENT}

    def holders(self, keys: Iterable[str]) -> tuple[str, ...]:
        numbers = set(self._numbers.find(to_keys(keys)).tolist()) - {ABSENT}
        return tuple(self._units[number] for number in sorted(numbers))

    def lacking(self, keys: Collection[str]) -> Iterator[str]:
        return compress(keys, (~self._numbers.has(to_keys(keys))).tolist())


def _keys(unit: Unit) -> list[str]:
    keys: list[str] = read_parquet(unit, KEYS)["key"].to_pylist()
    return keys


def _entries(unit: Unit) -> tuple[list[str], pa.Array]:
    return _keys(unit), read_parquet(unit, VALUES)["value"].combine_chunks()


def caches_in(store: Store, kind: str) -> list[Cache]:
    return [Cache(store, kind, model) for model in store.list(kind)]
