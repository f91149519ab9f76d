"""How fast one site is asked. Sources that share a site share its pace, which only gets slower."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from corpus.retry_after import seconds_in

POLITE_DELAY = 1.0
UNDELAYED_CONCURRENCY = 4
MAX_BACKOFF = 60.0
MAX_PAUSE = 600.0


class OutOfTimeError(Exception):
    """The crawl must stop here. With a message, it is the site that says so, not the budget."""


class Pace:
    def __init__(self) -> None:
        self._delay = 0.0
        self._last_start = -float("inf")
        self._paused_until = 0.0
        self._slots = asyncio.Semaphore(UNDELAYED_CONCURRENCY)
        self._alone = asyncio.Lock()

    def slow_to(self, delay: float) -> None:
        self._delay = max(self._delay, delay)

    def obey(self, crawl_delay: float) -> None:
        """robots.txt may ask for any delay, and one that is too long counts as a pause would."""
        self.slow_to(crawl_delay)
        self._pause(crawl_delay)

    def heed(self, status: int, retry_after: str | None) -> None:
        if (seconds := seconds_in(retry_after)) is not None:
            self._pause(seconds)
        elif status == 429:
            self.slow_to(min(MAX_BACKOFF, max(POLITE_DELAY, 2 * self._delay)))

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._slots, self._alone if self._delay else nullcontext():
            while (wait := self._next_start - time.monotonic()) > 0:
                if self._paused_until - time.monotonic() > MAX_PAUSE:
                    raise OutOfTimeError(f"the site asks to be left alone for {wait / 60:.0f} min")
                await asyncio.sleep(wait)
            self._last_start = time.monotonic()
            yield

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    @property
    def _next_start(self) -> float:
        return max(self._paused_until, self._last_start + self._delay)
