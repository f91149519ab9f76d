"""Beam on a Dask cluster on loopback.

Beam's other local runners will not do: Prism is a download, and the multi-process one listens on
every interface and hangs when a worker dies.
"""

import logging
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from types import ModuleType

import dask
from distributed import Client, KilledWorker, LocalCluster, Security, get_worker

from corpus.errors import TuwenError
from corpus.machine import cores
from corpus.progress import Advance
from pipelines.tasks import Task

PROGRESS_TOPIC = "tuwen-progress"
DASK_CONFIG = {
    # Dask's default also has malloc give memory back at once, which slows inference.
    "distributed.nanny.pre-spawn-environ": {"OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1},
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.worker-saturation": 1.0,
}


class Cluster:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        logging.getLogger("distributed").propagate = False  # or Prefect's console shows its chatter
        with ExitStack() as stack, _interrupts_held():
            # A Dask scheduler runs whatever it is sent, and other users share our loopback.
            security = Security.temporary()
            credentials = {  # Beam makes a client of its own, which reads these
                "distributed.comm.tls.ca-file": security.tls_ca_file,
                "distributed.comm.tls.client.cert": security.tls_client_cert,
                "distributed.comm.tls.client.key": security.tls_client_key,
            }
            stack.enter_context(dask.config.set(DASK_CONFIG | credentials))
            self._local = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    processes=workers > 1,
                    host="127.0.0.1",
                    security=security,
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    memory_limit=0,  # a worker that is paused for its models' size never resumes
                    silence_logs=logging.CRITICAL,
                    preload=[__name__],
                )
            )
            self._client = stack.enter_context(Client(self._local, set_as_default=False))
            self._resources = stack.pop_all()

    def run(self, tasks: Sequence[Task], advance: Advance) -> None:
        beam = import_beam()
        from apache_beam.runners.dask.dask_runner import DaskRunner

        flags = [
            f"--dask_client_address={self._local.scheduler_address}",
            "--dask_partition_size=1",
        ]
        pipeline = beam.Pipeline(DaskRunner(), beam.options.pipeline_options.PipelineOptions(flags))
        # One straight line: of a branching pipeline this runner runs only the last leaf.
        threads = max(1, cores() // self.workers)
        _ = pipeline | beam.Create(tasks, reshuffle=False) | beam.Map(_perform, threads)
        sizes = {task.target[1]: task.size for task in tasks}
        self._client.subscribe_topic(PROGRESS_TOPIC, lambda event: advance(sizes.pop(event[1], 0)))
        result = pipeline.run()
        try:
            result.wait_until_finish()
        except KilledWorker:
            raise TuwenError(
                "a worker kept dying, perhaps for lack of memory; finished work is kept, "
                "so lower beam.workers and run the command again"
            ) from None
        finally:
            result.client.close()
            self._client.unsubscribe_topic(PROGRESS_TOPIC)
        advance(sum(sizes.values()))  # the last reports may arrive after the result

    def close(self) -> None:
        self._resources.close()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers inherit the mask, so Ctrl-C reaches only us, and we stop them."""
    resource_tracker.ensure_running()  # starting it later would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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


def dask_setup(_: object) -> None:
    """Dask calls this in each worker as it starts."""
    import_beam()


def _perform(task: Task, threads: int) -> None:
    units, name = task.target
    if name not in units:  # after a worker's death Dask reruns what it had finished
        task.run(threads)
        get_worker().log_event(PROGRESS_TOPIC, name)
