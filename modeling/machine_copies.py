"""Delete this machine's copies of fine-tuned weights together with the models that hold them."""

import shutil
from contextlib import suppress
from pathlib import Path

from corpus.errors import WorkspaceError
from corpus.garbage import Garbage, collect_garbage
from corpus.units import Units
from corpus.workspace import Writer
from modeling.weights import Backbone, fine_tuning_folder


def collect_garbage_and_copies(writer: Writer, spare_unfinished: bool = True) -> Garbage:
    """Another workspace that has the same weights unpacks them anew."""
    before = _copies(writer.workspace.models)
    try:
        return collect_garbage(writer, spare_unfinished)
    finally:
        for folder in before - _copies(writer.workspace.models):
            with suppress(FileNotFoundError):  # this machine never ran it
                shutil.rmtree(folder)


def _copies(models: Units) -> set[Path]:
    folders = set()
    for name in models.committed():
        with suppress(WorkspaceError):  # a damaged model must not keep the others from going
            backbone = Backbone.model_validate(models[name].manifest.details["backbone"])
            folders.add(fine_tuning_folder(backbone))
    return set(filter(None, folders))
