"""Concurrent loopback clients against `tuwen serve`: failed requests, latency and memory.

With no arguments, across index switches in a made-up workspace. With WORKSPACE QUERIES_FILE, on
that workspace as it stands.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil

from benchmarks.command import tuwen
from benchmarks.stand_ins import CHARACTERS, append_posts, stand_in_settings
from corpus.workspace import Workspace
from tests.parts import wait_until
from tuwen.searches import read_queries

CLIENTS = 32
POSTS, ADDED, SWITCHES = 10_000, 20, 6
REQUESTS_PER_INDEX = 500


class Server(NamedTuple):
    address: str
    process: psutil.Process

    def connect(self) -> HTTPConnection:
        return HTTPConnection(self.address, timeout=120)

    def index(self) -> str:
        with closing(self.connect()) as connection:
            return json.loads(_get(connection, "/api/index"))["index"]

    def megabytes(self) -> int:
        return self.process.memory_info().rss >> 20


@dataclass
class Load:
    seconds: list[float] = field(default_factory=list)
    """Of each search that was answered."""
    failures: list[str] = field(default_factory=list)
    megabytes: list[int] = field(default_factory=list)
    """The server's resident memory, after the requests to each index."""
    elapsed: float = 0

    def __str__(self) -> str:
        p50, p95, p99, most = np.percentile(self.seconds or [np.nan], [50, 95, 99, 100]) * 1000
        return (
            f"{len(self.seconds)} searches, {len(self.seconds) / self.elapsed:.1f} a second; "
            f"{len(self.failures)} requests failed {sorted(set(self.failures))[:3] or ''}\n"
            f"latency: p50 {p50:.0f} ms, p95 {p95:.0f}, p99 {p99:.0f}, longest {most:.0f}\n"
            f"the server's memory with each index, MB: {self.megabytes}"
        )


@contextmanager
def served(workspace: object, *options: object) -> Iterator[Server]:
    command = [sys.executable, "-m", "tuwen", "serve", "--port=0", "-w", workspace, *options]
    environment = {name: value for name, value in os.environ.items() if name != "TUWEN_TOKEN"}
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            if not (announcement := process.stdout.readline()):
                raise RuntimeError("`tuwen serve` did not start")
            yield Server(urlsplit(announcement.split()[-1]).netloc, psutil.Process(process.pid))
        finally:
            process.terminate()


def measure(
    workspace: object,
    queries: Sequence[str],
    clients: int = CLIENTS,
    requests: int = REQUESTS_PER_INDEX,
    *,
    switches: Sequence[Callable[[], object]] = (),
    thumbnails: int = 0,
    options: Sequence[object] = (),
    **parameters: object,
) -> Load:
    """Serve a workspace, and have each client send its next search as soon as it has an answer.

    Each of `switches` makes a new index live. At least `requests` searches go to each index. A
    client fetches the thumbnails of that many best hits, untimed. `options` are those of `serve`,
    and `parameters` those of the search, such as `k`.
    """
    load, turns, stop = Load(), count(), threading.Event()

    def visit(server: Server) -> None:
        with closing(server.connect()) as connection:
            while not stop.is_set():
                asked = urlencode({"q": queries[next(turns) % len(queries)], **parameters})
                try:
                    start = time.perf_counter()
                    found = _get(connection, f"/api/search?{asked}")
                    load.seconds.append(time.perf_counter() - start)
                    for hit in json.loads(found)["hits"][:thumbnails]:
                        _get(connection, f"/api/media/{hit['sha256']}/thumbnail")
                except (OSError, HTTPException) as error:
                    load.failures.append(repr(error))
                    connection.close()

    def let_clients_search(server: Server) -> None:
        enough = len(load.seconds) + len(load.failures) + requests
        wait_until(lambda: len(load.seconds) + len(load.failures) >= enough, seconds=3600)
        load.megabytes.append(server.megabytes())

    with served(workspace, *options) as server, ThreadPoolExecutor(clients) as pool:
        start = time.perf_counter()
        visits = [pool.submit(visit, server) for _ in range(clients)]
        try:
            let_clients_search(server)
            for switch in switches:
                switch()
                live = Workspace(str(workspace)).snapshot().live.index
                wait_until(lambda live=live: server.index() == live, pause=0.1)
                let_clients_search(server)
        finally:
            stop.set()
        for finished in visits:
            finished.result()
        load.elapsed = time.perf_counter() - start
    return load


def _get(connection: HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise HTTPException(f"{response.status} {body[:200]!r}")
    return body


def across_switches(clients: int, requests: int) -> Load:
    """Every other switch is followed at once by `gc`."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        table, workspace = folder / "posts.csv", folder / "workspace"
        options = [f"--set={setting}" for setting in stand_in_settings(folder)]

        def add(numbers: range, collects: bool = False) -> None:
            append_posts(table, numbers)
            tuwen("run", table, "-w", workspace, *options)
            if collects:
                tuwen("gc", "-w", workspace, *options)

        add(range(POSTS))
        starts = range(POSTS, POSTS + SWITCHES * ADDED, ADDED)
        switches = [partial(add, range(s, s + ADDED), n % 2 == 1) for n, s in enumerate(starts)]
        queries = ["".join(CHARACTERS[start : start + 6]) for start in range(0, 1200, 3)]
        return measure(
            workspace, queries, clients, requests, switches=switches, thumbnails=2, options=options
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", nargs="?")
    parser.add_argument("queries", nargs="?", type=Path)
    parser.add_argument("--clients", type=int, default=CLIENTS)
    parser.add_argument("--requests", type=int, default=REQUESTS_PER_INDEX, help="to each index")
    given = parser.parse_args()
    if given.workspace is None:
        print(across_switches(given.clients, given.requests))
    elif given.queries is None:
        parser.error("give a file of queries with the workspace")
    else:
        print(measure(given.workspace, read_queries(given.queries), given.clients, given.requests))


if __name__ == "__main__":
    main()
