"""Fill a cache: compute only what it lacks, once, in tasks that each commit one of its units."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from corpus.cache import Cache, Holders, Locations
from corpus.units import Tally, Units
from pipelines.runner import Runner
from pipelines.tasks import FallibleTask

MIN_CHUNK, MAX_CHUNK = 8, 256
CHUNKS_PER_WORKER = 16
# The keys of one round are in memory. Each round lists the cache, so there must be few.
MIN_HOMES_PER_ROUND, MAX_ROUNDS = 32, 64


@dataclass(frozen=True)
class CacheTask(FallibleTask):
    cache: Cache
    home: str
    """The batch or shard that holds its inputs."""
    keys: list[str]

    @property
    def target(self) -> tuple[Units, str]:
        return self.cache.units, Cache.unit_name(self.keys)

    @property
    def pieces(self) -> list[str]:
        return self.keys

    def inputs(self) -> list[str]:
        return self.keys


class Filled(NamedTuple):
    tally: Tally
    holders: Holders


def fill(
    runner: Runner,
    label: str,
    cache: Cache,
    homes: Sequence[str],
    keys_of: Callable[[str], Iterable[str]],
    make_task: Callable[[Cache, str, list[str]], CacheTask],
) -> Filled:
    made, holders = 0, Holders()
    if not homes:
        return Filled(Tally(), holders)
    locations = Locations(cache)
    size = max(MIN_HOMES_PER_ROUND, runner.workers, -(-len(homes) // MAX_ROUNDS))
    rounds = [homes[start : start + size] for start in range(0, len(homes), size)]
    for number, some in enumerate(rounds, 1):
        keys = dict(zip(some, cache.store.map(lambda home: list(keys_of(home)), some), strict=True))
        missing = {key: home for home, held in keys.items() for key in locations.lacking(held)}
        tasks = [make_task(cache, home, chunk) for home, chunk in _chunks(missing, runner.workers)]
        runner.run(f"{label}, {number} of {len(rounds)}" if len(rounds) > 1 else label, tasks)
        made += len(tasks)
        for task in tasks:
            locations.add(task.target[1], task.keys)
        holders |= {home: locations.holders(held) for home, held in keys.items()}
    return Filled(Tally(made=made), holders)


def _chunks(homes: Mapping[str, str], workers: int) -> Iterator[tuple[str, list[str]]]:
    """Cut each home's keys small enough to keep every worker busy and to lose little in a crash."""
    size = min(MAX_CHUNK, max(MIN_CHUNK, len(homes) // (workers * CHUNKS_PER_WORKER)))
    by_home: dict[str, list[str]] = {}
    for key, home in homes.items():
        by_home.setdefault(home, []).append(key)
    for home, held in by_home.items():
        for start in range(0, len(held), size):
            yield home, held[start : start + size]
