"""A training's work in progress: numbered units, each enough to go on from."""

from typing import Any, NamedTuple

import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError

from corpus import progress
from corpus.errors import DamagedError
from corpus.records import Document
from corpus.store import Store
from corpus.units import Series
from corpus.workspace import CHECKPOINTS
from modeling.curves import CURVES, Curves, to_events
from modeling.metrics import Metrics

Arrays = dict[str, NDArray[Any]]
"""Not tensors, so that a step with nothing to train can drop checkpoints without loading torch."""


class Position(Document):
    step: int
    """Batches done. It fixes the place in the data and in the learning-rate schedule."""
    best_epoch: int
    best_validation: Metrics


class State(NamedTuple):
    """Each is a file of the unit."""

    network: Arrays
    best_network: Arrays
    optimiser: Arrays
    curves: Arrays

    def read_curves(self) -> Curves:
        return Curves(**{name: values.tolist() for name, values in self.curves.items()})


class Checkpoint(NamedTuple):
    position: Position
    state: State


class Checkpoints:
    """Those of one model, whose name stands for its data and settings."""

    def __init__(self, store: Store, model_name: str) -> None:
        self._units = Series(store, f"{CHECKPOINTS}/{model_name}")

    def save(self, checkpoint: Checkpoint) -> None:
        name = f"{checkpoint.position.step:010}"
        files = {
            f"{part}.safetensors": safetensors.numpy.save(arrays)
            for part, arrays in checkpoint.state._asdict().items()
        }
        files[CURVES] = to_events({"training": checkpoint.state.read_curves()})
        self._units.commit(name, files, details=checkpoint.position.model_dump(mode="json"))
        # Not only the committed ones: a kill can leave a folder without its manifest.
        listed = self._units.store.list(self._units.kind)
        others = {entry.removesuffix(".json") for entry in listed}
        self._units.delete(*(other for other in others if other < name))

    def newest(self) -> Checkpoint | None:
        """Damaged ones are deleted on the way, which frees their numbers."""
        for name in reversed(self._units.names()):
            try:
                return self._read(name)
            except (DamagedError, ValidationError, KeyError):
                progress.note(f"discarded the damaged checkpoint {self._units.kind}/{name}")
                self._units.delete(name)
        return None

    def _read(self, name: str) -> Checkpoint:
        unit = self._units[name]
        parts = (safetensors.numpy.load(unit.read(f"{part}.safetensors")) for part in State._fields)
        return Checkpoint(Position.model_validate(unit.manifest.details), State(*parts))


def drop_checkpoints(store: Store) -> None:
    """Of every model: a training that was given up for other settings or posts leaves some too."""
    store.delete_folder(CHECKPOINTS)
