from collections import Counter
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from corpus.cache import FEATURES, Cache
from corpus.digests import digest
from corpus.store import Store
from pipelines.caching import CacheTask, fill

KEYS = st.lists(st.integers(0, 30).map(digest), unique=True, max_size=20)


@dataclass(frozen=True)
class Reverse(CacheTask):
    def run(self, threads):
        self.cache.commit(self.keys, pa.array([key[::-1] for key in self.keys]))

    def rehearse(self, key, threads):
        pass


class InTurn:
    workers = 1

    def __init__(self):
        self.done = []

    def run(self, label, tasks):
        for task in tasks:
            task.run(1)
        self.done += tasks


@given(KEYS, st.lists(KEYS, max_size=5))
def test_a_cache_that_is_filled_in_rounds_computes_each_missing_key_once(cached, wanted):
    homes, runner = {str(number): keys for number, keys in enumerate(wanted)}, InTurn()
    with TemporaryDirectory() as folder, patch("pipelines.caching.MIN_HOMES_PER_ROUND", 2):
        cache = Cache(Store(folder), FEATURES, "model")
        Reverse(cache, "", cached).run(1)
        filled = fill(runner, "", cache, list(homes), homes.__getitem__, Reverse)
        for home, keys in homes.items():
            found, values = cache.read_among(keys, filled.holders[home])
            assert dict(zip(found, values.to_pylist(), strict=True)) == {k: k[::-1] for k in keys}
    computed = Counter(key for task in runner.done for key in task.keys)
    assert computed == Counter(set().union(*wanted) - set(cached))
    assert all(set(task.keys) <= set(homes[task.home]) for task in runner.done)
    assert filled.tally.made == len(runner.done)
