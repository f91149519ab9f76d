"""The crawl's subprocess. Scrapy starts only once in a process, and its reactor owns the thread."""

import asyncio
import gc
import os
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.request import getproxies

from scrapy import Spider, signals
from scrapy.core.engine import ExecutionEngine
from scrapy.crawler import AsyncCrawlerProcess

from corpus.batches import current_versions
from corpus.child import end_with_parent, receive
from corpus.errors import InputError, TuwenError, WorkspaceError
from corpus.reports import SourceReport, add_report
from corpus.settings import Source
from corpus.workspace import Workspace, Writer
from crawler.downloader import Downloader, Paces, scrapy_settings, stop_at_attachments
from crawler.failures import FetchError
from crawler.messages import Event, Order
from crawler.pace import OutOfTimeError, Pace
from crawler.preview import preview_page
from crawler.resolver import GuardedResolver
from crawler.site import SiteCrawl
from crawler.urls import host_of, resolve

GC_THRESHOLD = 20_000
PROGRESS_SECONDS = 0.2


class Job:
    """What the crawls of all sources share."""

    def __init__(self, order: Order, workspace: Workspace) -> None:
        self._order = order
        self._writer = Writer(workspace, order.lease)
        self._known = current_versions(workspace.batches, self._writer.snapshot.batches)
        self._paces: Paces = defaultdict(Pace)
        self._unfinished = len(order.sources)
        self._untold, self._told_at = 0, 0.0

    def _count_page(self) -> None:
        self._untold += 1
        if time.monotonic() - self._told_at > PROGRESS_SECONDS:
            _tell(Event(pages=self._untold))
            self._untold, self._told_at = 0, time.monotonic()

    async def crawl(self, source: Source, engine: ExecutionEngine) -> None:
        workspace = self._writer.workspace
        with _ending_on_error(workspace):
            try:
                downloader = Downloader(engine, self._paces, source, self._order.settings)
                crawl = SiteCrawl(source, self._order, downloader, self._writer, self._known)
                report = await crawl.run(on_page=self._count_page)
            except WorkspaceError:
                raise
            except InputError as error:
                report = SourceReport(name=source.name, error=str(error), is_input_error=True)
            except Exception as error:  # whatever one site brings, the others go on
                report = SourceReport(name=source.name, error=f"the crawler failed: {error!r}")
            add_report(workspace, source, report)
        _tell(Event(pages=self._untold, report=report))
        self._untold = 0
        self._unfinished -= 1
        if not self._unfinished:
            os._exit(0)  # Scrapy would wait for downloads that a time budget has cut off


class PreviewJob:
    def __init__(self, order: Order, url: str) -> None:
        self._order, self._url = order, url

    async def crawl(self, source: Source, engine: ExecutionEngine) -> None:
        try:
            downloader = Downloader(engine, defaultdict(Pace), source, self._order.settings)
            _tell(Event(preview=await preview_page(self._url, source, self._order, downloader)))
        except (FetchError, OutOfTimeError, TuwenError) as error:
            _tell(Event(error=f"{self._url}: {error}"))
        except Exception:
            _tell(Event(error=traceback.format_exc()))
        os._exit(0)


class SourcesSpider(Spider):
    """Scrapy downloads. The frontier is ours, because Scrapy's does not survive a kill."""

    name = "tuwen"
    job: Job | PreviewJob
    sources: list[Source]

    async def start(self) -> AsyncIterator[Any]:
        assert self.crawler.engine
        await asyncio.gather(*(self.job.crawl(item, self.crawler.engine) for item in self.sources))
        return
        yield


class _WithoutPandas:
    """Arrow would load pandas for its first table, which takes longer than a small crawl."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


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


def main() -> None:
    sys.meta_path.insert(0, _WithoutPandas())
    order: Order = receive()
    end_with_parent()
    workspace = Workspace(order.workspace, for_task=not order.preview)
    with _ending_on_error(workspace):
        job = PreviewJob(order, order.preview) if order.preview else Job(order, workspace)
    given = (getproxies().get(scheme, "") for scheme in ("http", "https"))
    proxies = (url if "://" in url else f"//{url}" for url in given)
    image_hosts = (f"//{host}" for source in order.sources for host in source.image_hosts)
    urls = (
        *proxies,
        *image_hosts,
        *(resolve(url) or url for source in order.sources for url in source.urls),
    )
    GuardedResolver.own_hosts = {host_of(url).removeprefix("www.") for url in urls}
    process = AsyncCrawlerProcess(scrapy_settings(order.settings))
    for verifies in {source.verify_tls for source in order.sources}:  # Scrapy sets it per crawler
        crawler = process.create_crawler(SourcesSpider)
        crawler.settings.set("DOWNLOAD_VERIFY_CERTIFICATES", verifies)
        crawler.signals.connect(stop_at_attachments, signals.headers_received)
        sources = [source for source in order.sources if source.verify_tls == verifies]
        process.crawl(crawler, job=job, sources=sources)
    # Each page leaves thousands of objects, and each collection would walk every module too.
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    process.start(install_signal_handlers=False)


if __name__ == "__main__":
    main()
