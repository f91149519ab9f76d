"""Time something, and watch the memory of the processes that do it."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, repeat

import psutil

LOOK_SECONDS = 0.2


@dataclass
class Cost:
    seconds: float = 0
    megabytes: int = 0
    """Resident, at the peak, of all its processes together."""
    largest_process: list[int] = field(default_factory=list)
    """Its megabytes at each look."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes} MB, {max(self.largest_process)} in one"


@contextmanager
def watching(pid: int) -> Iterator[Cost]:
    """That process and its descendants."""
    cost, root, is_over = Cost(), psutil.Process(pid), threading.Event()

    def look() -> None:
        with suppress(psutil.NoSuchProcess):
            sizes = [one.memory_info().rss >> 20 for one in (root, *root.children(recursive=True))]
            cost.megabytes = max(cost.megabytes, sum(sizes))
            cost.largest_process.append(max(sizes))

    def keep_looking() -> None:
        pauses = chain([LOOK_SECONDS / 5] * 5, repeat(LOOK_SECONDS))  # it may be over at once
        while not is_over.wait(next(pauses)):
            look()

    watcher, start = threading.Thread(target=keep_looking), time.perf_counter()
    watcher.start()
    try:
        yield cost
        cost.seconds = time.perf_counter() - start
        look()
    finally:
        is_over.set()
        watcher.join()


def cost_of(pid: int, work: Callable[[], object]) -> Cost:
    with watching(pid) as cost:
        work()
    return cost


def run(*command: object, variables: Mapping[str, str] | None = None) -> tuple[Cost, bytes]:
    """From its start to its end. Also returns its output."""
    line, environment = list(map(str, command)), os.environ | dict(variables or {})
    with (
        subprocess.Popen(
            line, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as one,
        watching(one.pid) as cost,
    ):
        output, messages = one.communicate()
    if one.returncode:
        raise SystemExit(f"{' '.join(line)} failed:\n{messages.decode()[-3000:]}")
    return cost, output
