"""Costly results, looked up by content and model, and so computed once."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from corpus.digests import digest
from corpus.parquet import read_parquet, to_parquet
from corpus.store import Store
from corpus.units import Units

KEYS = "keys.parquet"
VALUES = "values.parquet"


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
            held = read_parquet(self.units[name], KEYS)["key"].to_pylist()
            found |= dict.fromkeys(wanted.intersection(held), name)
        return found

    def read(self, located: Mapping[str, str]) -> tuple[list[str], pa.Array]:
        """The keys that `locate` found, and their values in the same order."""
        keys, values = [], []
        wanted = pa.array(located, pa.string())
        for name in sorted(set(located.values())):
            unit = self.units[name]
            held = read_parquet(unit, KEYS)["key"]
            is_wanted = pc.is_in(held, wanted)
            keys += held.filter(is_wanted).to_pylist()
            values += read_parquet(unit, VALUES)["value"].filter(is_wanted).chunks
        return keys, pa.concat_arrays(values) if values else pa.array([])

    def commit(self, keys: list[str], values: pa.Array) -> None:
        files = {
            KEYS: to_parquet(pa.table({"key": keys})),
            VALUES: to_parquet(pa.table({"value": values})),
        }
        self.units.commit(self.unit_name(keys), files, {"entries": len(keys)})
