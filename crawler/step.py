"""The `crawl` step: run the spider, which publishes each batch as soon as it is committed."""

from collections.abc import Iterator, Sequence
from urllib.parse import urljoin

from corpus import progress
from corpus.child import send_to, start_child
from corpus.errors import InputError, TuwenError
from corpus.reports import Intake, SourceReport
from corpus.settings import CrawlSettings, Settings, Source
from corpus.workspace import Workspace, Writer
from crawler.messages import Event, Order, Preview
from crawler.profile import Profiles
from crawler.urls import resolve, site_of


def crawl(
    writer: Writer,
    sources: Sequence[Source],
    settings: CrawlSettings,
    full: bool = False,
    confirm_removals: bool = False,
    mask: bool = True,
) -> Intake:
    for source in sources:
        Profiles(settings.profiles, source.profile)  # a fault in one stops the command here
    order = Order(
        workspace=writer.workspace.location,
        lease=writer.owner,
        sources=tuple(sources),
        settings=settings,
        mask=mask,
        full=full,
        confirm_removals=confirm_removals,
    )
    before = set(writer.snapshot.batches)
    reports: dict[str, SourceReport] = {}
    try:
        with progress.bar("crawl: pages") as advance:
            for event in _run_spider(order) if sources else ():
                advance(event.pages)
                if event.report:
                    reports[event.report.name] = event.report
                if event.error:
                    raise TuwenError(f"the crawl stopped: {event.error}")
    finally:
        writer.snapshot = writer.workspace.snapshot()
    if len(reports) < len(sources):
        raise TuwenError("the crawl's process died; its progress is kept, so run the command again")
    return Intake.of([reports[source.name] for source in sources], before, writer)


def preview(workspace: Workspace, url: str, settings: Settings) -> Preview:
    """With the rules of the configured source that has the page's site, if there is one."""
    from crawler.scope import Scope  # it loads Scrapy, which a crawl leaves to its subprocess

    site = site_of(resolve(url) or "")
    if not site:
        raise InputError(f'--preview: "{url}" is not a URL, which starts with http:// or https://')
    owners = (source for source in settings.sources if site in Scope(source).sites)
    source = next(owners, None) or settings.source_for(urljoin(url, "/"))
    Profiles(settings.crawl.profiles, source.profile)
    order = Order(
        workspace=workspace.location,
        sources=(source,),
        settings=settings.crawl,
        mask=settings.privacy.mask,
        preview=url,
    )
    for event in _run_spider(order):
        if event.preview:
            return event.preview
        raise TuwenError(event.error)
    raise TuwenError("the crawl's process died")


def _run_spider(order: Order) -> Iterator[Event]:
    with start_child("crawler.spider") as spider:
        assert spider.stdout
        try:
            send_to(spider, order)
            with open(spider.stdout.fileno(), "rb", closefd=False) as events:
                yield from map(Event.model_validate_json, events)
        finally:
            spider.kill()
