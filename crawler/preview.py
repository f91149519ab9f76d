"""What a crawl would make of one page. It stores nothing."""

import re

from corpus.batches import BatchWriter
from corpus.ledger import Entry
from corpus.settings import Source
from corpus.takedowns import read_marks
from corpus.workspace import Workspace
from crawler.downloader import Downloader
from crawler.extraction import learn_template
from crawler.failures import FetchError
from crawler.fetcher import Fetcher
from crawler.galleries import Collector
from crawler.memory import Memory
from crawler.messages import Order, Preview, Previewed
from crawler.page import Page
from crawler.reading import Reader
from crawler.scope import Scope
from crawler.urls import resolve
from crawler.visits import Visitor

NEIGHBOURS = 12


async def preview_page(url: str, source: Source, order: Order, downloader: Downloader) -> Preview:
    """Raises FetchError."""
    workspace, url = Workspace(order.workspace), resolve(url) or url
    memory = Memory(workspace, source, order.settings, order.mask, known={})
    scope = Scope(source.model_copy(update={"urls": (url,)}))
    fetcher = Fetcher(downloader, scope, order.settings.user_agent, budget=None, journal=None)
    visitor = Visitor(fetcher, scope, memory.profiles)
    visit = await visitor.visit(url, Entry())
    if (page := visit.page) is None:
        raise visit.error or FetchError("it gave no page")
    template = memory.template or learn_template(await _neighbours(page, visitor, scope))
    idle = BatchWriter(workspace.batches, {}, lambda _: None)
    collector = Collector(fetcher, scope, idle, read_marks(workspace))
    reader = Reader(source.name, scope, [], order.mask, visitor, collector, idle)
    reading = await reader.read(visit, template, Entry())
    scope.mark_out(url, page)
    problems = reading.gallery.failures if reading.gallery else []
    return Preview(
        url=page.url,
        profile=page.profile and page.profile.name,
        selected=[name for name, found in page.selected._asdict().items() if found],
        template_pages=template.pages,
        is_template_stored=memory.template is not None,
        post=reading.post and Previewed.of(reading.post),
        entries=list(map(Previewed.of, reading.listed)),
        links=[link for link in page.links if scope.has_page(link) and scope.leads(page.url, link)],
        problems=problems + ["it reads as a login wall or an error page"] * bool(reading.stand_in),
    )


async def _neighbours(page: Page, visitor: Visitor, scope: Scope) -> list[Page]:
    """With the page itself. Those whose URLs are like its own come first: they share its layout."""
    pages, asked = [page], {page.url}
    for _ in range(NEIGHBOURS):
        links = [link for met in pages for link in met.links if scope.has_page(link)]
        if not (waiting := [link for link in links if link not in asked]):
            break
        url = min(waiting, key=lambda link: _form(link) != _form(page.url))
        asked.add(url)
        pages += filter(None, [(await visitor.visit(url, Entry())).page])
    return pages


def _form(url: str) -> str:
    return re.sub(r"[\w%-]*\d[\w%-]*", "", url)
