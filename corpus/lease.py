"""One writer at a time, with no clean-up needed after a writer dies.

A writer puts a claim and then looks for others. The lease only spares wasted work: what keeps the
workspace sound is that two writers cannot both put the same snapshot.
"""

import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from corpus.errors import WorkspaceError
from corpus.records import Document
from corpus.store import Store

SECONDS = 60.0
ATTEMPTS = 3


class Claim(Document):
    host: str
    pid: int
    started: float
    expires: float

    @property
    def is_alive(self) -> bool:
        if time.time() > self.expires:
            return False
        if self.host != socket.gethostname():
            return True
        try:
            process = psutil.Process(self.pid)
            is_same = abs(process.create_time() - self.started) < 1
            return bool(is_same and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False


@contextmanager
def lease(store: Store, seconds: float = SECONDS) -> Iterator[None]:
    path = _acquire(store, seconds)
    released = threading.Event()

    def renew() -> None:
        nonlocal path
        while not released.wait(seconds / 3):
            with suppress(WorkspaceError):  # the next round tries again
                previous, path = path, _put_claim(store, seconds)
                store.delete(previous)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        store.delete(path)


def _acquire(store: Store, seconds: float) -> str:
    for _ in range(ATTEMPTS):
        path = _put_claim(store, seconds)
        rival = _find_rival(store, path)
        if rival is None:
            return path
        store.delete(path)
        time.sleep(random.uniform(0, 0.2))  # two writers that started together both step back
    assert rival is not None
    raise WorkspaceError(
        f"{store.location} is being written by process {rival.pid} on {rival.host}; "
        "try again when it has finished"
    )


def _put_claim(store: Store, seconds: float) -> str:
    claim = Claim(
        host=socket.gethostname(),
        pid=os.getpid(),
        started=psutil.Process().create_time(),
        expires=time.time() + seconds,
    )
    path = f"leases/{uuid.uuid4().hex}.json"
    store.put(path, claim.model_dump_json().encode())
    return path


def _find_rival(store: Store, own: str) -> Claim | None:
    for path in {f"leases/{name}" for name in store.list("leases")} - {own}:
        try:
            claim = Claim.model_validate_json(store.read(path))
        except FileNotFoundError:
            return _find_rival(store, own)  # it may have been renewed under a new name
        if claim.is_alive:
            return claim
        store.delete(path)
    return None
