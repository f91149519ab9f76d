"""Spread tasks over this machine's cores or over a cluster, which is called on only for work."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

import psutil

from corpus import progress
from corpus.crashes import noted_crashes
from corpus.errors import CrashError, TuwenError
from corpus.machine import cores
from corpus.settings import BeamSettings
from modeling.parcels import send
from pipelines.isolation import mark_suspects
from pipelines.job import perform, start_pipeline
from pipelines.tasks import Task

if TYPE_CHECKING:
    from pipelines.cluster import Cluster

WORKER_MEMORY = 3 << 30
# Each holds its own copy of the backbone on the GPU; two keep it fed while the other decodes.
GPU_WORKERS = 2
# A cluster may grow during a job, so its present size is no guide to how finely to cut the work.
USUAL_CLUSTER = 16
TASKS_PER_PIPELINE = 4096


class Runner:
    def __init__(self, settings: BeamSettings) -> None:
        affordable = max(1, psutil.virtual_memory().total // WORKER_MEMORY)
        usual = USUAL_CLUSTER if settings.is_remote else min(cores(), affordable)
        self.workers: int = settings.workers or usual
        self._settings = settings
        self._resources = ExitStack()
        self._cluster: Cluster | None = None
        self._started = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, label: str, tasks: Sequence[Task]) -> None:
        """Run tasks that all make units of one kind, with the same weights."""
        if not tasks:
            return
        units, _ = tasks[0].target
        if self._settings.is_remote and tasks[0].weights:
            send(units.store, tasks[0].weights)
        on_gpu = not self._settings.is_remote and tasks[0].ready_this_machine()
        mark_suspects(tasks)
        left = {task.target[1]: len(task.pieces) for task in tasks}
        with progress.bar(label, sum(left.values())) as advance:
            for start in range(0, len(tasks), TASKS_PER_PIPELINE):
                some = tasks[start : start + TASKS_PER_PIPELINE]
                self._run_pipeline(some, on_gpu, lambda name: advance(left.pop(name, 0)))
            advance(sum(left.values()))
        # Besides, Beam's Dask runner can report success for work that it never ran.
        if lost := {task.target[1] for task in tasks} - units.committed():
            if crashes := noted_crashes(units.store):
                raise CrashError(*crashes)
            raise TuwenError(f"{label}: {len(lost)} unit(s) were not made; run the command again")

    def _run_pipeline(
        self, tasks: Sequence[Task], on_gpu: bool, on_done: Callable[[str], None]
    ) -> None:
        if self._settings.options:
            _run_elsewhere(tasks, self._settings.options)
        elif self._settings.scheduler:
            from pipelines.cluster import remote_cluster

            with remote_cluster(self._settings.scheduler, self._settings.wait) as cluster:
                cluster.run(tasks, on_done)
        else:
            limit = min(self.workers, GPU_WORKERS) if on_gpu else self.workers
            self._start(min(limit, len(tasks)), limit).run(tasks, on_done)

    def _start(self, needed: int, limit: int) -> "Cluster":
        """Running workers are kept where they will do, since they hold loaded models."""
        from pipelines.cluster import local_cluster

        if not (self._cluster and needed <= self._started <= limit):
            self._stop()
            self._started = limit if needed > 1 else 1
            cluster = local_cluster(self._started, self._settings.wait, self._settings.workers == 1)
            self._cluster = self._resources.enter_context(cluster)
        return self._cluster

    def _stop(self) -> None:
        self._cluster = None
        self._resources.close()


def _run_elsewhere(tasks: Sequence[Task], options: Sequence[str]) -> None:
    try:
        start_pipeline(tasks, options, perform).wait_until_finish()
    except TuwenError:
        raise
    except Exception as error:  # each runner has errors of its own
        raise TuwenError(f"the runner that beam.options names failed: {error}") from error
