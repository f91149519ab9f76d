"""A claim says that a process is at work. It is renewed, and lapses when the process dies.

`OWNER.json` is put once, and its holder has the claim until somebody deletes that file. Each
renewal is an empty file beside it. Ages are the store's, so the hosts' clocks need not agree.
"""

import os
import socket
import threading
import uuid
from collections import defaultdict
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from itertools import count
from pathlib import Path
from typing import Self

import psutil
from pydantic import ValidationError

from corpus.digests import digest
from corpus.errors import WorkspaceError
from corpus.outages import BRIEF, hurried
from corpus.records import Document
from corpus.store import Store, Stored

SECONDS = 60.0
RENEWALS = 6
"""In that time."""


class Claim(Document):
    owner: str
    host: str
    machine: str
    """Equal where a pid means the same process."""
    pid: int
    started: float
    seconds: float
    snapshot: int | None = None
    """The one that a reader is using."""
    renewals: int = 0
    """As counted when it was read."""

    @property
    def is_here(self) -> bool:
        return self.machine == _machine()

    def is_alive(self, age: float) -> bool:
        return age <= self.seconds and (not self.is_here or is_running(self.pid, self.started))

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"


def start_time(process: psutil.Process) -> float:
    """Counted from the boot, since psutil's own moves whenever the clock is set."""
    return float(process.create_time() - psutil.boot_time())


def is_running(pid: int, started: float) -> bool:
    """The start time tells a process from a later one with its number."""
    try:
        process = psutil.Process(pid)
        is_same = abs(start_time(process) - started) < 1
        return bool(is_same and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


@cache
def _machine() -> str:
    """Containers may share a host name, and each numbers its own processes."""
    if not psutil.LINUX:
        return digest(socket.gethostname(), uuid.getnode())
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return digest(socket.gethostname(), boot, str(Path("/proc/self/ns/pid").readlink()))


class Holding:
    """Keeps a claim in a folder for as long as it is entered."""

    def __init__(
        self, store: Store, folder: str, snapshot: int | None = None, seconds: float = SECONDS
    ) -> None:
        self.owner = uuid.uuid4().hex
        self._store, self._folder, self._snapshot, self._seconds = store, folder, snapshot, seconds
        self._renewals: list[str] = []
        self._released = threading.Event()
        # With our watcher, it tells of an outage that only subprocesses would wait for.
        self._renewer = threading.Thread(target=copy_context().run, args=[self._renew], daemon=True)

    def __enter__(self) -> Self:
        claim = Claim(
            owner=self.owner,
            host=socket.gethostname(),
            machine=_machine(),
            pid=os.getpid(),
            started=start_time(psutil.Process()),
            seconds=self._seconds,
            snapshot=self._snapshot,
        )
        self._store.put(claim_path(self._folder, self.owner), claim.model_dump_json().encode())
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join(BRIEF)
        with suppress(WorkspaceError), hurried():  # or it lapses
            self._store.delete(claim_path(self._folder, self.owner), *self._renewals)

    def _renew(self) -> None:
        for number in count(1):
            if self._released.wait(self._seconds / RENEWALS):
                return
            with suppress(WorkspaceError):  # the next round tries again
                earlier, path = self._renewals, f"{self._folder}/{self.owner}.{number}"
                self._renewals = [*earlier, path]
                self._store.put(path, b"")
                # The last but one stays, or a listing made meanwhile could miss both.
                self._store.delete(*earlier[:-1])
                self._renewals = self._renewals[-2:]


def claim_path(folder: str, owner: str) -> str:
    return f"{folder}/{owner}.json"


def living_claims(
    store: Store, folder: str, ends_others: bool = False, own: str | None = None
) -> list[Claim]:
    """A lapsed claim that nobody ends, such as our own, comes back with its next renewal."""
    owners: dict[str, list[Stored]] = defaultdict(list)
    for file in store.walk(folder):
        if owner := file.path.removeprefix(f"{folder}/").partition(".")[0]:
            owners[owner].append(file)
    living = []
    for owner, files in owners.items():
        age = min(map(store.age, files))
        claim = _read(store, claim_path(folder, owner))
        if claim and claim.is_alive(age):
            numbers = (int(n) for file in files if (n := file.path.rpartition(".")[2]).isdigit())
            living.append(claim.model_copy(update={"renewals": max(numbers, default=0)}))
        elif ends_others and owner != own:
            store.delete(*(file.path for file in files))
    return living


def _read(store: Store, path: str) -> Claim | None:
    try:
        return Claim.model_validate_json(store.read(path))
    except (FileNotFoundError, ValidationError):
        return None
