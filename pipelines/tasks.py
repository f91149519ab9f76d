"""A task makes one unit. It carries names and not data, and may safely run twice."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

from corpus.units import Units

MIN_CHUNK, MAX_CHUNK = 8, 256
CHUNKS_PER_WORKER = 8


class Task(ABC):
    @property
    @abstractmethod
    def target(self) -> tuple[Units, str]:
        """The unit that it commits."""

    @property
    def size(self) -> int:
        """Its share of the progress bar."""
        return 1

    @abstractmethod
    def run(self, threads: int) -> None: ...


def chunks(keys: Mapping[str, Sequence[str]], workers: int) -> Iterator[tuple[str, list[str]]]:
    """Cut each unit's keys small enough to keep every worker busy and to lose little in a crash."""
    total = sum(map(len, keys.values()))
    size = min(MAX_CHUNK, max(MIN_CHUNK, total // (workers * CHUNKS_PER_WORKER)))
    for unit, held in keys.items():
        for start in range(0, len(held), size):
            yield unit, list(held[start : start + size])
