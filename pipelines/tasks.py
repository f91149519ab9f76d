"""A task makes one unit. It carries names and not data, and may safely run twice."""

from abc import ABC, abstractmethod

from corpus.units import Units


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
