"""Bound how much work runs at once, and how much may wait for its turn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import anyio
from fastapi import HTTPException

Answer = TypeVar("Answer")


class Lane:
    """Used from the event loop only. First come, first served."""

    def __init__(self, name: str, at_once: int, waiting: int) -> None:
        self.name = name
        self.admitted = 0
        self._room = at_once + waiting
        self._threads = anyio.CapacityLimiter(at_once)

    @contextmanager
    def place(self) -> Iterator[None]:
        if self.admitted >= self._room:
            message = f"too many {self.name} are waiting; try again in a moment"
            raise HTTPException(503, message, {"Retry-After": "1"})
        self.admitted += 1
        try:
            yield
        finally:
            self.admitted -= 1

    async def turn(self, work: Callable[[], Answer]) -> Answer:
        return await anyio.to_thread.run_sync(work, limiter=self._threads)
