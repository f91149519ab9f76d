"""Fill a cache: compute only what it lacks, once, in tasks that each commit one of its units."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from corpus.cache import Cache
from corpus.units import Tally, Units
from pipelines.tasks import FallibleTask

MIN_CHUNK, MAX_CHUNK = 8, 256
CHUNKS_PER_WORKER = 8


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


class Plan(NamedTuple):
    tasks: list[CacheTask]
    located: dict[str, dict[str, str]]
    """For each home, the cache unit of each of its keys once the tasks have run."""

    @property
    def tally(self) -> Tally:
        return Tally(made=len(self.tasks))


def plan(
    cache: Cache,
    keys: Mapping[str, Sequence[str]],
    make_task: Callable[[Cache, str, list[str]], CacheTask],
    workers: int,
) -> Plan:
    """`keys` are grouped by their home."""
    located = cache.locate({key for held in keys.values() for key in held})
    homes = {key: home for home, held in keys.items() for key in held if key not in located}
    tasks = [make_task(cache, home, chunk) for home, chunk in _chunks(homes, workers)]
    for task in tasks:
        located |= dict.fromkeys(task.keys, task.target[1])
    return Plan(tasks, {home: {key: located[key] for key in held} for home, held in keys.items()})


def _chunks(homes: Mapping[str, str], workers: int) -> Iterator[tuple[str, list[str]]]:
    """Cut each home's keys small enough to keep every worker busy and to lose little in a crash."""
    size = min(MAX_CHUNK, max(MIN_CHUNK, len(homes) // (workers * CHUNKS_PER_WORKER)))
    by_home: dict[str, list[str]] = {}
    for key, home in homes.items():
        by_home.setdefault(home, []).append(key)
    for home, held in by_home.items():
        for start in range(0, len(held), size):
            yield home, held[start : start + size]
