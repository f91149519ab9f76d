"""Visit a source's pages breadth first, in an order that does not depend on timing."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from typing import TypeVar

from scrapy.http import HtmlResponse, Response
from w3lib.encoding import html_body_declared_encoding

from crawler.fetcher import Fetcher, FetchError, OutageError
from crawler.page import Page, parse_page
from crawler.urls import Scope

WINDOW = 16
# Servers send these when nobody has configured them; the page itself knows better.
DEFAULT_CHARSET = re.compile(rb"iso-8859-1|latin-?1|us-ascii", re.IGNORECASE)

Item = TypeVar("Item")
Result = TypeVar("Result")


class Walk:
    def __init__(self, fetcher: Fetcher, scope: Scope, max_pages: int) -> None:
        self._fetcher = fetcher
        self._scope = scope
        self._max_pages = max_pages
        self._frontier = deque(scope.start_urls)
        self._seen = set(scope.start_urls)
        self.pages_read = 0
        self.failures: list[str] = []
        """Start URLs that gave no page, and other pages that may be there next time."""
        self.was_cut_short = False

    async def pages(self) -> AsyncIterator[Page]:
        visits: deque[tuple[str, asyncio.Task[Page]]] = deque()
        while self._frontier or visits:
            while self._frontier and len(visits) < WINDOW:
                url = self._frontier.popleft()
                visits.append((url, asyncio.create_task(self._visit(url))))
            url, visit = visits.popleft()
            try:
                page = await visit
            except FetchError as error:
                if isinstance(error, OutageError) or url in self._scope.start_urls:
                    self.failures.append(f"{url}: {error}")
                continue
            if page.url != url and page.url in self._seen:
                continue
            self._seen.add(page.url)
            self._enqueue(page.links)
            self.pages_read += 1
            yield page

    def _enqueue(self, links: list[str]) -> None:
        for link in links:
            if link not in self._seen and self._scope.has_page(link):
                if len(self._seen) >= self._max_pages:
                    self.was_cut_short = True
                    return
                self._seen.add(link)
                self._frontier.append(link)

    async def _visit(self, url: str) -> Page:
        async def permit(target: str) -> bool:
            if url in self._scope.start_urls:
                return self._scope.is_on_site(target)
            return self._scope.has_page(target)

        return _to_page(await self._fetcher.get(url, permit))


async def in_order(
    items: AsyncIterable[Item], work: Callable[[Item], Awaitable[Result]]
) -> AsyncIterator[Result]:
    """Work on several items at once, and yield the results in the items' order."""
    running: deque[asyncio.Future[Result]] = deque()
    async for item in items:
        running.append(asyncio.ensure_future(work(item)))
        if len(running) >= WINDOW:
            yield await running.popleft()
    while running:
        yield await running.popleft()


def _to_page(response: Response) -> Page:
    if not isinstance(response, HtmlResponse):
        raise FetchError("not an HTML page")
    if DEFAULT_CHARSET.search(response.headers.get("Content-Type") or b""):
        response = response.replace(
            encoding=html_body_declared_encoding(response.body) or response.encoding
        )
    return parse_page(response.url, response.text, response.encoding)
