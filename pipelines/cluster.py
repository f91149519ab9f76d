"""Beam on a Dask cluster: the user's, or one of our own on loopback.

Beam's other local runners will not do: Prism is a download, and the multi-process one listens on
every interface and hangs when a worker dies.
"""

import logging
import os
import signal
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing import resource_tracker
from typing import Any

import dask
import distributed
from distributed import Client, KilledWorker, LocalCluster, Security, get_worker
from distributed.comm import inproc

from corpus import progress
from corpus.errors import InputError, TuwenError
from corpus.machine import cores
from pipelines.job import import_beam, perform, start_pipeline
from pipelines.tasks import Task

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS, POLL_SECONDS = 10, 2
CLIENT_CONFIG = {"distributed.admin.large-graph-warning-threshold": "1TB"}
LOCAL_CONFIG = {
    # Dask's default also has malloc give memory back at once, which slows inference.
    "distributed.nanny.pre-spawn-environ": {"OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1},
    # Dask's watch on itself, in five event loops, would take some percent of a small machine.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "1m",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.worker-saturation": 1.0,
}


@dataclass(frozen=True)
class Cluster:
    client: Any
    address: str
    threads: int | None
    """For each task; by default as many as its worker has."""
    patience: float
    """The seconds for which a job waits while there is no worker."""

    def run(self, tasks: Sequence[Task], on_done: Callable[[str], None]) -> None:
        """`on_done` hears of most units as they are made."""
        import_beam()
        from apache_beam.runners.dask.dask_runner import DaskRunner

        options = [f"--dask_client_address={self.address}", "--dask_partition_size=1"]
        topic = f"tuwen-{uuid.uuid4().hex}"
        work = partial(_perform, threads=self.threads, topic=topic)
        try:
            self.client.subscribe_topic(topic, lambda event: on_done(event[1]))
            result = start_pipeline(tasks, options, work, DaskRunner())
            with result.client:
                self._await(result)
            self.client.unsubscribe_topic(topic)
        except KilledWorker:
            raise TuwenError(
                "workers kept dying, perhaps for lack of memory; finished work is kept, "
                "so run the command again with fewer of them on each machine"
            ) from None
        except (CancelledError, OSError) as error:
            if self.client.status == "running" and isinstance(error, OSError):
                raise  # a task's own
            raise TuwenError(
                f"lost the Dask scheduler at {self.address}; finished work is kept, "
                "so run the command again once it is back"
            ) from None

    def _await(self, result: Any) -> None:
        idle_since = None
        while not all(future.done() for future in result.futures):
            with suppress(TimeoutError):
                distributed.wait(result.futures, POLL_SECONDS)
                break
            if self.client.nthreads():
                idle_since = None
            elif idle_since is None:
                idle_since = time.monotonic()
                progress.note(f"waiting for a worker to join {self.address}")
            elif time.monotonic() - idle_since > self.patience:
                raise TuwenError(
                    f"{self.address} has had no worker for beam.wait = {self.patience:.0f} s; "
                    "finished work is kept, so start `dask worker` and run the command again"
                )
        result.wait_until_finish()


@contextmanager
def remote_cluster(address: str, patience: float) -> Iterator[Cluster]:
    """Its TLS keys, if any, are those of Dask's own configuration."""
    with ExitStack() as stack:
        stack.enter_context(_as_a_client())
        try:
            client = Client(address, set_as_default=False, timeout=CONNECT_SECONDS)
        except (TypeError, ValueError) as error:  # of the address, or of missing keys
            raise InputError(f'beam.scheduler = "{address}": {error}') from None
        except OSError as error:
            hint = "" if address.startswith("tls://") else " (one with keys needs tls://)"
            raise TuwenError(
                f"the Dask scheduler at {address} does not answer ({error}); "
                f"start it and check the address{hint}, or unset beam.scheduler"
            ) from None
        yield Cluster(stack.enter_context(client), address, None, patience)


@contextmanager
def local_cluster(workers: int, patience: float, in_this_process: bool) -> Iterator[Cluster]:
    with ExitStack() as stack:
        stack.enter_context(_as_a_client())
        stack.enter_context(dask.config.set(LOCAL_CONFIG))
        link = stack.enter_context(_through_memory() if in_this_process else _over_tls())
        with _interrupts_held(), _variables_kept():
            local = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
                    memory_limit=0,  # a worker that is paused for its models' size never resumes
                    silence_logs=logging.CRITICAL,
                    preload=[__name__],
                    **link,
                )
            )
            client = stack.enter_context(Client(local, set_as_default=False))
        yield Cluster(client, local.scheduler_address, max(1, cores() // workers), patience)


@contextmanager
def _over_tls() -> Iterator[dict[str, Any]]:
    """A Dask scheduler runs whatever it is sent, and other users share our loopback."""
    security = Security.temporary()
    credentials = {  # Beam makes a client of its own, which reads these
        "distributed.comm.tls.ca-file": security.tls_ca_file,
        "distributed.comm.tls.client.cert": security.tls_client_cert,
        "distributed.comm.tls.client.key": security.tls_client_key,
    }
    with dask.config.set(credentials):
        yield {"host": LOOPBACK, "security": security}


@contextmanager
def _through_memory() -> Iterator[dict[str, Any]]:
    inproc.global_manager._ip = LOOPBACK  # or Dask finds one by connecting to a public address
    # A worker has an HTTP server all the same, by default on every interface.
    yield {"processes": False, "worker_dashboard_address": f"{LOOPBACK}:0"}


@contextmanager
def _as_a_client() -> Iterator[None]:
    logging.getLogger("distributed").propagate = False  # or Prefect's console shows its chatter
    with dask.config.set(CLIENT_CONFIG):
        yield


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers inherit the mask, so Ctrl-C reaches only us, and we stop them."""
    resource_tracker.ensure_running()  # starting it later would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _variables_kept() -> Iterator[None]:
    """Dask sets its workers' variables in our process, where they would hold faiss to one core."""
    before = set(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before:
            del os.environ[name]


def dask_setup(_: object) -> None:
    """Dask calls this in each worker that is started with `--preload pipelines.cluster`."""
    import_beam()


def _perform(element: bytes, source: str, threads: int | None, topic: str) -> None:
    worker = get_worker()
    worker.log_event(topic, perform(element, source, threads or worker.state.nthreads))
