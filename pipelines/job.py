"""The Beam pipeline of every job, and what a worker does with each of its elements."""

import logging
import pickle
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from types import ModuleType
from typing import Any

from corpus.errors import InputError
from corpus.loading import loading
from corpus.workspace import FORMAT_FILE, Workspace
from modeling.parcels import receive
from modeling.source import require_source, source_identity
from pipelines.isolation import attempt
from pipelines.tasks import Task

_models_in_use = threading.Lock()


@cache
@loading()
def import_beam() -> ModuleType:
    """Without its complaints about connectors that we do not use."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            import apache_beam
    finally:
        logging.disable(logging.NOTSET)
    module: ModuleType = apache_beam
    return module


def start_pipeline(
    tasks: Sequence[Task], options: Sequence[str], work: Callable[..., object], runner: Any = None
) -> Any:
    """One straight line: of a branching pipeline the Dask runner runs only the last leaf."""
    beam = import_beam()
    pipeline = beam.Pipeline(runner, beam.options.pipeline_options.PipelineOptions(list(options)))
    # As bytes, they pass through a runner's coders and schedulers unopened.
    elements = beam.Create(list(map(pickle.dumps, tasks)), reshuffle=runner is None)
    _ = pipeline | elements | beam.Map(work, source_identity())
    return pipeline.run(test_runner_api=False)  # a round trip that tests Beam itself


def perform(element: bytes, source: str, threads: int = 1) -> str:
    """Returns the name of the task's unit."""
    require_source(source)
    task: Task = pickle.loads(element)
    units, name = task.target
    with _models_in_use:  # a process has one copy of each model, whatever its threads
        if name not in units:  # after a worker's death a runner repeats what it had finished
            if not units.store.exists(FORMAT_FILE):
                raise InputError(
                    f"a worker finds no workspace at {units.store.location}; "
                    "workers on other machines need an s3:// one, and the same store"
                )
            if task.weights:
                receive(units.store, task.weights)
            # A cluster may go on after its driver is killed; a takedown then waits for this claim.
            with Workspace(units.store.location, for_task=True).claiming():
                attempt(task, threads)
    return name
