"""Crawl one source: pages in, batches out."""

from collections.abc import AsyncIterator, Callable

from corpus.batches import BatchWriter
from corpus.digests import digest
from corpus.records import Post, SetAside
from corpus.reports import SourceReport
from corpus.settings import CrawlSettings, Source
from corpus.units import Units
from crawler import template as templates
from crawler.aliases import AliasMerger
from crawler.extraction import Article, extract
from crawler.fetcher import Fetcher
from crawler.images import Gallery, ImageFetcher
from crawler.page import Page
from crawler.template import Template, learn_template
from crawler.urls import Scope
from crawler.walk import Walk, in_order

TEMPLATE = "template.json"


class SiteCrawl:
    def __init__(
        self,
        source: Source,
        settings: CrawlSettings,
        fetcher: Fetcher,
        writer: BatchWriter,
        frozen_templates: Units,
        on_page: Callable[[], None],
    ) -> None:
        self._source = source
        self._scope = Scope(source)
        self._walk = Walk(fetcher, self._scope, settings.max_pages)
        self._images = ImageFetcher(fetcher, self._scope, writer)
        self._writer = writer
        self._frozen_templates = frozen_templates
        self._on_page = on_page

    async def run(self) -> SourceReport:
        merger = AliasMerger(self._writer, self._source.name)
        found: set[str] = set()
        failures: list[str] = []
        async for post, gallery in in_order(self._articles(), self._with_images):
            failures += gallery.failures
            if self._is_stand_in(post):
                failures.append(f'{post.url}: shows "{post.title}" now; the stored post is kept')
            elif post.texts or post.media or post.published:
                found.add(merger.add(post, gallery.data))
        self._writer.flush()
        return self._report(len(found), failures)

    def _is_stand_in(self, post: Post) -> bool:
        """An undated page under another title, where a post was: a login wall or an error page."""
        old = self._writer.known.get(post.id)
        return old is not None and not post.published and post.title != old.title

    async def _articles(self) -> AsyncIterator[tuple[str, Article]]:
        async for page, template in self._pages():
            if article := extract(page, template):
                yield page.url, article

    async def _pages(self) -> AsyncIterator[tuple[Page, Template]]:
        """The first pages are held back until the site's template has been learned from them."""
        name = digest(self._scope.start_urls, templates.VERSION)
        template = None
        if name in self._frozen_templates:
            template = Template.model_validate_json(self._frozen_templates[name].read(TEMPLATE))
        held: list[Page] = []
        async for page in self._walk.pages():
            self._on_page()
            held.append(page)
            if template is None and len(held) == templates.SAMPLE_PAGES:
                # Frozen, so that a post's text does not shift as newer pages enter the sample.
                template = learn_template(held)
                self._frozen_templates.commit(name, {TEMPLATE: template.model_dump_json().encode()})
            while template and held:
                yield held.pop(0), template
        template = template or learn_template(held)
        for page in held:
            yield page, template

    async def _with_images(self, found: tuple[str, Article]) -> tuple[Post, Gallery]:
        url, article = found
        gallery = await self._images.gallery(url, article.images)
        post = Post(
            source=self._source.name,
            url=url,
            title=article.title,
            texts=(article.text,) if article.text else (),
            media=tuple(gallery.media),
            author=article.author,
            published=article.published,
        )
        return post, gallery

    def _report(self, posts: int, image_failures: list[str]) -> SourceReport:
        name, walk = self._source.name, self._walk
        if not walk.pages_read:
            return SourceReport(name=name, error="; ".join(walk.failures))
        reasons = walk.failures + image_failures
        if walk.was_cut_short:
            reasons.append("the site has more pages than crawl.max_pages; the rest were not read")
        return SourceReport(
            name=name,
            posts=posts,
            set_aside=tuple(SetAside(source=name, reason=reason) for reason in reasons),
            error=None if posts else f"no post was found on its {walk.pages_read} page(s)",
        )
