"""The crawl's subprocess. Scrapy starts only once in a process, and its reactor owns the thread."""

import asyncio
import os
import sys
import threading
import traceback
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.request import getproxies

from scrapy import Spider
from scrapy.core.engine import ExecutionEngine
from scrapy.crawler import AsyncCrawlerProcess

from corpus.batches import current_versions
from corpus.errors import InputError, TuwenError, WorkspaceError
from corpus.reports import SourceReport, add_report
from corpus.settings import Source
from corpus.workspace import Workspace, Writer
from crawler.downloader import Downloader, Paces, scrapy_settings
from crawler.messages import Event, Order
from crawler.pace import Pace
from crawler.resolver import GuardedResolver
from crawler.site import SiteCrawl
from crawler.urls import host_of, resolve


class Job:
    """What the crawls of all sources share."""

    def __init__(self, order: Order, workspace: Workspace) -> None:
        self._order = order
        self._writer = Writer(workspace, order.lease)
        self._known = current_versions(workspace.batches, self._writer.snapshot.batches)
        self._paces: Paces = defaultdict(Pace)
        self._unfinished = len(order.sources)

    async def crawl(self, source: Source, engine: ExecutionEngine) -> None:
        workspace = self._writer.workspace
        with _ending_on_error(workspace):
            try:
                downloader = Downloader(engine, self._paces, source, self._order.settings)
                crawl = SiteCrawl(source, self._order, downloader, self._writer, self._known)
                report = await crawl.run(on_page=lambda: _tell(Event(pages=1)))
            except WorkspaceError:
                raise
            except InputError as error:
                report = SourceReport(name=source.name, error=str(error), is_input_error=True)
            except Exception as error:  # whatever one site brings, the others go on
                report = SourceReport(name=source.name, error=f"the crawler failed: {error!r}")
            add_report(workspace, report, is_site=True)
        _tell(Event(report=report))
        self._unfinished -= 1
        if not self._unfinished:
            os._exit(0)  # Scrapy would wait for downloads that a time budget has cut off


class SourcesSpider(Spider):
    """Scrapy downloads. The frontier is ours, because Scrapy's does not survive a kill."""

    name = "tuwen"
    job: Job
    sources: list[Source]

    async def start(self) -> AsyncIterator[Any]:
        assert self.crawler.engine
        await asyncio.gather(*(self.job.crawl(item, self.crawler.engine) for item in self.sources))
        return
        yield


@contextmanager
def _ending_on_error(workspace: Workspace) -> Iterator[None]:
    try:
        with workspace.noting_damage():
            yield
    except Exception as error:
        _tell(Event(error=str(error) if isinstance(error, TuwenError) else traceback.format_exc()))
        os._exit(1)


def _tell(event: Event) -> None:
    sys.stdout.buffer.write(event.model_dump_json(exclude_defaults=True).encode() + b"\n")
    sys.stdout.buffer.flush()


def _exit_with_parent() -> None:
    """The parent holds our standard input open for as long as it lives."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    order = Order.model_validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    workspace = Workspace(order.workspace)
    with _ending_on_error(workspace):
        job = Job(order, workspace)
    given = (getproxies().get(scheme, "") for scheme in ("http", "https"))
    proxies = (url if "://" in url else f"//{url}" for url in given)
    urls = (*proxies, *(resolve(url) or url for source in order.sources for url in source.urls))
    GuardedResolver.own_hosts = {host_of(url).removeprefix("www.") for url in urls}
    process = AsyncCrawlerProcess(scrapy_settings(order.settings))
    for verifies in {source.verify_tls for source in order.sources}:  # Scrapy sets it per crawler
        crawler = process.create_crawler(SourcesSpider)
        crawler.settings.set("DOWNLOAD_VERIFY_CERTIFICATES", verifies)
        sources = [source for source in order.sources if source.verify_tls == verifies]
        process.crawl(crawler, job=job, sources=sources)
    process.start(install_signal_handlers=False)


if __name__ == "__main__":
    main()
