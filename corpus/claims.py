"""A claim says that a process is at work. It is renewed, and lapses when the process dies."""

import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Self

import psutil
from pydantic import ValidationError

from corpus.errors import WorkspaceError
from corpus.records import Document
from corpus.store import Store

SECONDS = 60.0


class Claim(Document):
    owner: str
    host: str
    pid: int
    started: float
    expires: float
    snapshot: int | None = None
    """The one that a reader is using."""

    @property
    def is_alive(self) -> bool:
        if self.host == socket.gethostname() and not is_running(self.pid, self.started):
            return False
        return time.time() <= self.expires

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"


def is_running(pid: int, started: float) -> bool:
    """The start time tells a process from a later one with its number."""
    try:
        process = psutil.Process(pid)
        is_same = abs(process.create_time() - started) < 1
        return bool(is_same and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


class Holding:
    """Keeps a claim in a folder for as long as it is entered."""

    def __init__(
        self, store: Store, folder: str, snapshot: int | None = None, seconds: float = SECONDS
    ) -> None:
        self.owner = uuid.uuid4().hex
        self._store, self._folder, self._snapshot, self._seconds = store, folder, snapshot, seconds
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        self._path = self._put()
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        self._store.delete(self._path)

    def _renew(self) -> None:
        while not self._released.wait(self._seconds / 3):
            with suppress(WorkspaceError):  # the next round tries again
                if not self._store.exists(self._path):
                    return  # it lapsed, and another process has taken that for our death
                previous, self._path = self._path, self._put()
                self._store.delete(previous)

    def _put(self) -> str:
        claim = Claim(
            owner=self.owner,
            host=socket.gethostname(),
            pid=os.getpid(),
            started=psutil.Process().create_time(),
            expires=time.time() + self._seconds,
            snapshot=self._snapshot,
        )
        path = f"{self._folder}/{uuid.uuid4().hex}.json"
        self._store.put(path, claim.model_dump_json().encode())
        return path


def living_claims(store: Store, folder: str) -> list[Claim]:
    """Deletes the others."""
    living = []
    for path in (f"{folder}/{name}" for name in store.list(folder)):
        try:
            claim = Claim.model_validate_json(store.read(path))
        except FileNotFoundError:
            return living_claims(store, folder)  # it may have been renewed under a new name
        except ValidationError:
            claim = None
        if claim and claim.is_alive:
            living.append(claim)
        else:
            with suppress(WorkspaceError):  # a workspace may be mounted read-only
                store.delete(path)
    return living
