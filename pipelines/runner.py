"""Spread tasks over this machine's cores. Beam and its workers start only when there is work."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import psutil

from corpus import progress
from corpus.errors import TuwenError
from corpus.machine import cores
from corpus.settings import BeamSettings
from pipelines.tasks import Task

if TYPE_CHECKING:
    from pipelines.cluster import Cluster

WORKER_MEMORY = 3 << 30
# Each holds its own copy of the backbone on the GPU; two keep it fed while the other decodes.
GPU_WORKERS = 2


class Runner:
    def __init__(self, settings: BeamSettings) -> None:
        affordable = max(1, psutil.virtual_memory().total // WORKER_MEMORY)
        self.workers: int = settings.workers or min(cores(), affordable)
        self._cluster: Cluster | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, label: str, tasks: Sequence[Task], on_gpu: bool = False) -> None:
        """Run tasks that all make units of one kind."""
        if not tasks:
            return
        limit = min(self.workers, GPU_WORKERS) if on_gpu else self.workers
        with progress.bar(label, sum(task.size for task in tasks)) as advance:
            self._start(min(limit, len(tasks)), limit).run(tasks, advance)
        # Beam's Dask runner can report success for work that it never ran.
        units, _ = tasks[0].target
        if lost := {task.target[1] for task in tasks} - units.committed():
            raise TuwenError(f"{label}: {len(lost)} unit(s) were not made; run the command again")

    def _start(self, needed: int, limit: int) -> "Cluster":
        """Running workers are kept where they will do, since they hold loaded models."""
        if not (self._cluster and needed <= self._cluster.workers <= limit):
            from pipelines.cluster import Cluster

            self._stop()
            self._cluster = Cluster(limit if needed > 1 else 1)
        return self._cluster

    def _stop(self) -> None:
        if self._cluster:
            self._cluster.close()
        self._cluster = None
