"""Weights reach other machines through the workspace, each set as a unit named by its identity."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from corpus import progress
from corpus.errors import WorkspaceError
from corpus.store import Store
from corpus.units import Units
from corpus.workspace import WEIGHTS
from modeling.weights import (
    Backbone,
    OcrWeights,
    Weights,
    files_of,
    fine_tuning_file,
    is_at_hand,
    received_folder,
    unpack_fine_tuning,
    word_model_of,
)

PART_BYTES = 32 << 20


class _Parts(Mapping[str, bytes]):
    """Files cut into parts that are read when asked for, as NAME.0, NAME.1 and so on."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._places = {
            f"{name}.{number}": (file, start)
            for name, file in files.items()
            for number, start in enumerate(range(0, file.stat().st_size or 1, PART_BYTES))
        }

    def __getitem__(self, part: str) -> bytes:
        file, start = self._places[part]
        with file.open("rb") as stream:
            stream.seek(start)
            return stream.read(PART_BYTES)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def send(store: Store, weights: Weights) -> None:
    units = Units(store, WEIGHTS)
    if weights.identity not in units:
        with progress.bar("put the weights into the workspace (once)"):
            units.commit(weights.identity, _Parts(files_of(weights)))
    if isinstance(weights, Backbone) and weights.fine_tuning:
        file = fine_tuning_file(weights)
        if file and weights.fine_tuning not in units:
            units.commit(weights.fine_tuning, _Parts({file.name: file}))
        if word_model := word_model_of(weights):
            send(store, word_model)


def receive(store: Store, weights: Weights) -> None:
    """Copy to this machine whatever it lacks and the workspace has."""
    units, folder = Units(store, WEIGHTS), received_folder(weights)
    is_sent = not folder.exists() and weights.identity in units
    if is_sent and (isinstance(weights, OcrWeights) or not is_at_hand(weights)):
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                _unpack(units, weights.identity, folder)
    if isinstance(weights, Backbone) and (name := weights.fine_tuning):
        unpack_fine_tuning(weights, lambda: b"".join(data for _, data in _read(units, name)))
        if word_model := word_model_of(weights):
            receive(store, word_model)


def _unpack(units: Units, name: str, folder: Path) -> None:
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    with progress.bar("fetch the weights from the workspace (once)"):
        for file, data in _read(units, name):
            if not (path := (draft / file).resolve()).is_relative_to(draft.resolve()):
                raise WorkspaceError(f'{units.store.url(units.kind)}/{name} has a file "{file}"')
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as stream:
                stream.write(data)
    draft.rename(folder)


def _read(units: Units, name: str) -> Iterator[tuple[str, bytes]]:
    """Each file's parts, in order."""
    unit = units[name]
    for part in sorted(unit.manifest.files, key=lambda part: int(part.rpartition(".")[2])):
        yield part.rpartition(".")[0], unit.read(part)
