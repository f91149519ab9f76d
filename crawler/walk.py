"""Fetch the frontier's pages several at a time, and hand them on in the frontier's order."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeVar

from crawler.failures import LOG_IN, WallError
from crawler.frontier import Frontier
from crawler.scope import Scope
from crawler.visits import Visit, Visitor

WINDOW = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


class UnreachableError(Exception):
    """No start URL answers, so nothing that the other pages say can be trusted."""


class Walk:
    def __init__(self, visitor: Visitor, scope: Scope, frontier: Frontier, max_pages: int) -> None:
        self._visitor = visitor
        self._scope = scope
        self._frontier = frontier
        self.allowance = max_pages
        self._start_failures: list[str] = []
        self._is_site_up = False

    async def visits(self) -> AsyncIterator[Visit]:
        running: deque[asyncio.Task[Visit]] = deque()
        try:
            while True:
                while self._frontier and self.allowance and len(running) < self._window:
                    entry = self._frontier.entries[url := self._frontier.pop()]
                    self.allowance -= not entry.is_map or entry.depth > 1
                    running.append(asyncio.create_task(self._visitor.visit(url, entry)))
                if not running:
                    return
                visit = await running.popleft()
                self._check_start(visit)
                if visit.page and visit.url in self._scope.start_urls:
                    self._scope.mark_out(visit.url, visit.page)
                if visit.final_url != visit.url and not self._frontier.claim(
                    visit.final_url, visit.url
                ):
                    visit = Visit(visit.url, visit.final_url)
                if visit.page:
                    self._frontier.follow(visit.page)
                    self._frontier.add_maps(visit.page.maps, visit.final_url)
                yield visit
        finally:
            _abandon(running)

    @property
    def _window(self) -> int:
        """The start URLs come first, and nothing else is asked until one of them has answered."""
        return WINDOW if self._is_site_up else 1

    def _check_start(self, visit: Visit) -> None:
        self._is_site_up |= visit.error is None
        if not self._is_site_up:
            advice = f"; {LOG_IN}" * isinstance(visit.error, WallError)
            self._start_failures.append(f"{visit.url}: {visit.error}{advice}")
            if len(self._start_failures) == len(self._scope.start_urls):
                raise UnreachableError("; ".join(self._start_failures))


async def in_order(
    items: AsyncIterable[Item], work: Callable[[Item], Awaitable[Result]]
) -> AsyncIterator[Result]:
    """Work on several items at once, and yield the results in the items' order."""
    running: deque[asyncio.Future[Result]] = deque()
    try:
        async for item in items:
            running.append(asyncio.ensure_future(work(item)))
            while len(running) >= WINDOW or (running and running[0].done()):
                yield await running.popleft()
        while running:
            yield await running.popleft()
    finally:
        _abandon(running)


def _abandon(running: Iterable[asyncio.Future[Result]]) -> None:
    for future in running:
        future.cancel()
