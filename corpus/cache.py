"""Costly results, looked up by content and model, and so computed once."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from corpus.digests import digest
from corpus.parquet import read_parquet, to_parquet
from corpus.store import Store
from corpus.units import Units

OCR, FEATURES = "ocr", "features"
KEYS = "keys.parquet"
VALUES = "values.parquet"
FULL_UNIT = 512
SMALL_UNITS = 16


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

    def locate(self, keys: Collection[str]) -> dict[str, str]:
        """The unit that holds each key; keys that are not cached are left out."""
        wanted = set(keys)
        found: dict[str, str] = {}
        for name in sorted(self.units.committed()) if wanted else ():
            found |= dict.fromkeys(wanted.intersection(self._keys(name)), name)
        return found

    def read(self, located: Mapping[str, str]) -> tuple[list[str], pa.Array]:
        """The keys that `locate` found, and their values in the same order."""
        keys, values = [], []
        for name in sorted(set(located.values())):
            held, stored = self.read_unit(name)
            rows = [row for row, key in enumerate(held) if located.get(key) == name]
            keys += [held[row] for row in rows]
            values.append(stored.take(rows))
        return keys, pa.concat_arrays(values) if values else pa.array([])

    def read_unit(self, name: str) -> tuple[list[str], pa.Array]:
        return self._keys(name), read_parquet(self.units[name], VALUES)["value"].combine_chunks()

    def commit(self, keys: list[str], values: pa.Array) -> None:
        files = {
            KEYS: to_parquet(pa.table({"key": keys})),
            VALUES: to_parquet(pa.table({"value": values})),
        }
        self.units.commit(self.unit_name(keys), files, {"entries": len(keys)})

    def compact(self) -> None:
        """Merge the small units that nightly runs leave, since a lookup opens every unit."""
        sizes = {
            name: self.units[name].manifest.counts["entries"] for name in self.units.committed()
        }
        small = sorted(name for name, size in sizes.items() if size < FULL_UNIT / 2)
        group: list[str] = []
        for name in small if len(small) >= SMALL_UNITS else ():
            group.append(name)
            if sum(map(sizes.__getitem__, group)) >= FULL_UNIT or name == small[-1]:
                self._replace(group, {key: old for old in group for key in self._keys(old)})
                group = []

    def keep_only(self, wanted: Collection[str]) -> None:
        for name in self.units.committed():
            held = self._keys(name)
            if len(kept := {key: name for key in held if key in wanted}) < len(held):
                self._replace([name], kept)

    def _replace(self, names: Iterable[str], located: Mapping[str, str]) -> None:
        if located:
            self.commit(*self.read(located))
        for name in set(names) - {self.unit_name(located)}:
            self.units.delete(name)

    def _keys(self, name: str) -> list[str]:
        keys: list[str] = read_parquet(self.units[name], KEYS)["key"].to_pylist()
        return keys


def caches_in(store: Store, kind: str) -> list[Cache]:
    return [Cache(store, kind, model) for model in store.list(kind)]
