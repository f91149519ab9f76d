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

from corpus.batches import BatchWriter, Version, current_versions
from corpus.errors import TuwenError
from corpus.settings import Source
from corpus.units import Units
from corpus.workspace import Workspace
from crawler.fetcher import Fetcher, scrapy_settings
from crawler.messages import Event, Order
from crawler.site import SiteCrawl


class SourcesSpider(Spider):
    """Scrapy downloads; the frontier is `Walk`'s, because a crawl must repeat exactly."""

    name = "tuwen"
    order: Order

    async def start(self) -> AsyncIterator[Any]:
        try:
            workspace = Workspace(self.order.workspace)
            known = current_versions(workspace.batches, workspace.snapshot().batches)
            await asyncio.gather(
                *(self._crawl(source, workspace, known) for source in self.order.sources)
            )
        except TuwenError as error:
            _tell(Event(error=str(error)))
        except Exception:
            _tell(Event(error=traceback.format_exc()))
        return
        yield

    async def _crawl(self, source: Source, workspace: Workspace, known: dict[str, Version]) -> None:
        settings = self.order.settings
        delay = settings.delay if source.delay is None else source.delay
        assert self.crawler.engine
        crawl = SiteCrawl(
            source,
            settings,
            Fetcher(self.crawler.engine, settings.user_agent, delay),
            BatchWriter(workspace.batches, known, lambda name: _tell(Event(batch=name))),
            Units(workspace.store, "templates"),
            on_page=lambda: _tell(Event(pages=1)),
        )
        _tell(Event(report=await crawl.run()))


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
