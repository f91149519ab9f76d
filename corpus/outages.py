"""Repeat a request for as long as a store's fault may pass.

botocore's own retries end when a burst of failures has used up their quota, and cover neither a
body that breaks off nor a conflict of conditional puts.
"""

import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import TypeVar

from corpus import progress

PATIENCE = 300.0
BRIEF = 2.0
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 5.0
NOTED_AFTER = 1.0
APART = 90.0
"""Failures with more seconds between them are not one outage."""

Answer = TypeVar("Answer")

_is_hurried = ContextVar("is_hurried", default=False)


class PassingError(OSError):
    """The same request may succeed later."""


@contextmanager
def hurried() -> Iterator[None]:
    """For requests that had better fail than wait for the store to come back."""
    token = _is_hurried.set(True)
    try:
        yield
    finally:
        _is_hurried.reset(token)


class Outages:
    """One for all of a process's requests to a store, so that each does not wait its own time."""

    def __init__(self, place: str, attempts: int | None) -> None:
        """A number of attempts takes the place of `PATIENCE`."""
        self._place, self._attempts = place, attempts
        self._lock = threading.Lock()
        self._began: float | None = None
        self._is_noted = False
        self._last_failure = self._last_wait = -math.inf

    def steady_seconds(self) -> float:
        """Since a request last had to wait for the store."""
        return time.monotonic() - self._last_wait

    def outlast(self, request: Callable[[], Answer], is_patient: bool) -> Answer:
        is_patient &= not _is_hurried.get()
        patience = (math.inf if self._attempts else PATIENCE) if is_patient else BRIEF
        since, pause = math.inf if is_patient else time.monotonic(), FIRST_PAUSE
        for attempt in count(1):
            try:
                answer = request()
                break
            except PassingError as error:
                began = self._fail()
                since = min(since, began) if is_patient else since
                waited = time.monotonic() - since
                if waited + pause > patience or attempt == self._attempts:
                    raise OSError(f"{error} (tried for {waited:.0f} s)") from None
                if is_patient and waited > NOTED_AFTER:
                    self._last_wait = time.monotonic()
                    self._note(error)
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_PAUSE)
        self._began = None
        return answer

    def _fail(self) -> float:
        """When the outage began."""
        with self._lock:
            now, began = time.monotonic(), self._began
            if now - self._last_failure > APART:
                began, self._is_noted = None, False
            self._began = began = now if began is None else began
            self._last_failure = now
            return began

    def _note(self, error: PassingError) -> None:
        with self._lock:
            was_noted, self._is_noted = self._is_noted, True
        if not was_noted:
            progress.note(f"waiting for {self._place}: {error}")
