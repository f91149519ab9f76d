"""The crawl's subprocess. Scrapy starts only once in a process, and its reactor owns the thread."""

import asyncio
import os
import sys
import threading
import traceback
from collections.abc import AsyncIterator
from typing import Any

from scrapy import Spider
from scrapy.crawler import AsyncCrawlerProcess

from corpus.batches import Version, current_versions
from corpus.errors import TuwenError, WorkspaceError
from corpus.reports import SourceReport, add_report
from corpus.settings import Source
from corpus.workspace import Workspace, Writer
from crawler.fetcher import scrapy_settings
from crawler.messages import Event, Order
from crawler.site import SiteCrawl


class SourcesSpider(Spider):
    """Scrapy downloads. The frontier is ours, because Scrapy's does not survive a kill."""

    name = "tuwen"
    order: Order

    async def start(self) -> AsyncIterator[Any]:
        try:
            workspace = Workspace(self.order.workspace)
            with workspace.noting_damage():
                writer = Writer(workspace, self.order.lease)
                known = current_versions(workspace.batches, writer.snapshot.batches)
                await asyncio.gather(
                    *(self._crawl(source, writer, known) for source in self.order.sources)
                )
        except TuwenError as error:
            _tell(Event(error=str(error)))
        except Exception:
            _tell(Event(error=traceback.format_exc()))
        os._exit(0)  # Scrapy would wait for downloads that a time budget has cut off
        yield

    async def _crawl(self, source: Source, writer: Writer, known: dict[str, Version]) -> None:
        assert self.crawler.engine
        try:
            crawl = SiteCrawl(source, self.order, self.crawler.engine, writer, known)
            report = await crawl.run(on_page=lambda: _tell(Event(pages=1)))
        except WorkspaceError:
            raise
        except Exception as error:  # whatever one site brings, the others go on
            report = SourceReport(name=source.name, error=f"the crawler failed on it: {error!r}")
        add_report(writer.workspace, report, is_site=True)
        _tell(Event(report=report))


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
    process = AsyncCrawlerProcess(scrapy_settings(order.settings))
    process.crawl(SourcesSpider, order=order)
    process.start(install_signal_handlers=False)


if __name__ == "__main__":
    main()
