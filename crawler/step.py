"""The `crawl` step: run the spider, and publish each batch as soon as it is committed."""

import subprocess
import sys
from collections.abc import Iterator, Sequence

from corpus import progress
from corpus.errors import TuwenError
from corpus.reports import Intake
from corpus.settings import CrawlSettings, Source
from corpus.workspace import Writer
from crawler.messages import Event, Order


def crawl(writer: Writer, sources: Sequence[Source], settings: CrawlSettings) -> Intake:
    intake = Intake(writer)
    order = Order(workspace=writer.workspace.location, sources=tuple(sources), settings=settings)
    with progress.bar("crawl: pages") as advance:
        for event in _run_spider(order):
            advance(event.pages)
            if event.batch:
                intake.add_batch(event.batch)
            if event.report:
                intake.add_report(event.report)
            if event.error:
                raise TuwenError(f"the crawl stopped: {event.error}")
    if len(intake.reports) < len(sources):
        raise TuwenError("the crawl's process died; its batches are kept, so run the command again")
    return intake


def _run_spider(order: Order) -> Iterator[Event]:
    # -P keeps a `crawler` or `corpus` folder of the user's from being imported in place of ours.
    command = [sys.executable, "-P", "-m", "crawler.spider"]
    # In a group of its own, it leaves Ctrl-C to us.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
    ) as spider:
        assert spider.stdin and spider.stdout
        try:
            spider.stdin.write(order.model_dump_json().encode() + b"\n")
            spider.stdin.flush()
            yield from map(Event.model_validate_json, spider.stdout)
        finally:
            spider.kill()
