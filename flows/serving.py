"""A flow run that `schedule` has started: it logs to Prefect, and ends when `schedule` does."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
from prefect.logging import get_run_logger

from corpus import progress
from corpus.claims import is_running, start_time

SCHEDULER = "TUWEN_SCHEDULER"


class RunLog(progress.Watcher):
    def note(self, message: str) -> None:
        get_run_logger().info("%s", message)


def announce_scheduler() -> None:
    os.environ[SCHEDULER] = f"{os.getpid()} {start_time(psutil.Process())}"


@contextmanager
def as_served_run() -> Iterator[None]:
    if scheduler := os.environ.get(SCHEDULER):
        pid, started = scheduler.split()
        threading.Thread(target=_exit_after, args=(int(pid), float(started)), daemon=True).start()
    with progress.watched_by(RunLog()):
        yield


def _exit_after(pid: int, started: float) -> None:
    while is_running(pid, started):
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGKILL)  # every step survives that
