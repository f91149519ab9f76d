"""Fetch the frontier's pages several at a time, and hand them on in the frontier's order."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from scrapy.http import HtmlResponse, Response
from w3lib.encoding import html_body_declared_encoding

from corpus.ledger import Validator
from crawler.failures import FetchError
from crawler.fetcher import NOT_MODIFIED, Errand, Fetcher, validator_of
from crawler.frontier import Frontier
from crawler.page import Page, parse_page
from crawler.urls import Scope

WINDOW = 16
# Servers send these when nobody has configured them; the page itself knows better.
DEFAULT_CHARSET = re.compile(rb"iso-8859-1|latin-?1|us-ascii", re.IGNORECASE)

Item = TypeVar("Item")
Result = TypeVar("Result")


class UnreachableError(Exception):
    """No start URL answers, so nothing that the other pages say can be trusted."""


@dataclass(frozen=True)
class Visit:
    """With neither a page nor an error, the page is unchanged or is another visit's."""

    url: str
    final_url: str
    page: Page | None = None
    validator: Validator = field(default_factory=dict)
    error: FetchError | None = None


class Walk:
    def __init__(self, fetcher: Fetcher, scope: Scope, frontier: Frontier, max_pages: int) -> None:
        self._fetcher = fetcher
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
                    self.allowance -= 1
                    running.append(asyncio.create_task(self._visit(self._frontier.pop())))
                if not running:
                    return
                visit = await running.popleft()
                self._check_start(visit)
                if visit.final_url != visit.url and not self._frontier.claim(visit.final_url):
                    visit = Visit(visit.url, visit.final_url)
                if visit.page:
                    self._frontier.follow(visit.page)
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
            self._start_failures.append(f"{visit.url}: {visit.error}")
            if len(self._start_failures) == len(self._scope.start_urls):
                raise UnreachableError("; ".join(self._start_failures))

    async def _visit(self, url: str) -> Visit:
        is_start, entry = url in self._scope.start_urls, self._frontier.entries[url]

        async def permit(target: str) -> bool:
            return self._scope.is_on_site(target) if is_start else self._scope.has_page(target)

        # A hub from the journal would hide what was posted since the kill.
        page = None if is_start or entry.is_hub else url
        try:
            response = await self._fetcher.get(Errand(url, permit, page, validator=entry.validator))
            if response.status == NOT_MODIFIED:
                return Visit(url, url)
            return Visit(url, response.url, _to_page(response), validator_of(response))
        except FetchError as error:
            return Visit(url, url, error=error)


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


def _to_page(response: Response) -> Page:
    if not isinstance(response, HtmlResponse):
        raise FetchError("not an HTML page")
    if DEFAULT_CHARSET.search(response.headers.get("Content-Type") or b""):
        response = response.replace(
            encoding=html_body_declared_encoding(response.body) or response.encoding
        )
    return parse_page(response.url, response.text, response.encoding)
