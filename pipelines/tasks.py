"""A task makes one unit. It carries names and not data, and may safely run twice."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from corpus.units import Units
from modeling.weights import Weights


class Task(ABC):
    @property
    @abstractmethod
    def target(self) -> tuple[Units, str]:
        """The unit that it commits."""

    @abstractmethod
    def run(self, threads: int) -> None: ...

    @property
    def pieces(self) -> Sequence[str]:
        """Names its work, in pieces that keep their names however they are dealt into tasks."""
        return [self.target[1]]

    @property
    def weights(self) -> Weights | None:
        """What a worker on another machine must be sent."""
        return None

    def ready_this_machine(self) -> bool:
        """Do once what every worker here would wait for. Returns whether they will use the GPU."""
        return False


class FallibleTask(Task):
    """One that gives users' records to native code, which any of them may crash."""

    @abstractmethod
    def inputs(self) -> Sequence[str]: ...

    @abstractmethod
    def rehearse(self, key: str | None, threads: int) -> None:
        """Work on one input, or with None on a harmless one, and commit nothing."""

    def records_behind(self, key: str) -> Collection[str]:
        """What must be set aside to be rid of an input."""
        return [key]
