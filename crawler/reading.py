"""Turn visits into posts: learn the site's template, extract, and fetch the images."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from corpus.batches import BatchWriter
from corpus.ledger import Entry, count_pages
from corpus.records import Post, url_id
from crawler import template as templates
from crawler.extraction import count_own_links, extract
from crawler.fetcher import Fetcher
from crawler.images import Gallery, ImageFetcher
from crawler.roles import Roles
from crawler.stand_ins import is_stand_in
from crawler.template import Template, learn_template
from crawler.walk import Visit, in_order

HURRIED_SAMPLE = 20


@dataclass(frozen=True)
class Reading:
    visit: Visit
    own_links: int = 0
    post: Post | None = None
    gallery: Gallery | None = None
    stand_in: Post | None = None
    """A wall or an error page."""
    old: Post | None = None


class Reader:
    def __init__(
        self,
        source: str,
        template: Template | None,
        entries: dict[str, Entry],
        fetcher: Fetcher,
        images: ImageFetcher,
        writer: BatchWriter,
    ) -> None:
        self.template = template
        self._source = source
        self._entries = entries
        self._fetcher = fetcher
        self._images = images
        self._writer = writer

    def read(self, visits: AsyncIterator[Visit]) -> AsyncIterator[Reading]:
        return in_order(self._after_learning(visits), self._read)

    async def _after_learning(self, visits: AsyncIterator[Visit]) -> AsyncIterator[Visit]:
        """The first visits are held back until the site's template has been learned from them."""
        held: list[Visit] = []
        async for visit in visits:
            held.append(visit)
            if self.template is None and self._is_sample(held):
                self.template = self._learn(held).model_copy(update={"is_final": True})
            while self.template and held:
                yield held.pop(0)
        self.template = self.template or self._learn(held)
        for visit in held:
            yield visit

    def _is_sample(self, held: list[Visit]) -> bool:
        enough = HURRIED_SAMPLE if self._fetcher.is_past_half_time else templates.SAMPLE_PAGES
        return len(held) >= enough and sum(visit.page is not None for visit in held) >= enough

    def _learn(self, held: list[Visit]) -> Template:
        template = learn_template([visit.page for visit in held if visit.page])
        return template.model_copy(
            update={"pages": max(template.pages, count_pages(self._entries))}
        )

    async def _read(self, visit: Visit) -> Reading:
        if (page := visit.page) is None:
            return Reading(visit)
        assert self.template
        roles = Roles(page, self.template)
        article = extract(page, roles)
        own_links = 0 if article and article.published else count_own_links(roles)
        if article is None:
            return Reading(visit, own_links)
        entry = self._entries[page.url]
        old = self._writer.stored(entry.post or url_id(page.url))
        gallery = await self._images.gallery(page.url, article.images, old, entry)
        post = Post(
            source=self._source,
            url=page.url,
            title=article.title,
            texts=(article.text,) if article.text else (),
            media=tuple(gallery.media),
            author=article.author,
            published=article.published,
        )
        if is_stand_in(post, old) or (entry.is_list and not (old or post.published or post.media)):
            return Reading(visit, own_links, stand_in=post)
        has_content = post.texts or post.media or post.published
        return Reading(visit, own_links, post if has_content else None, gallery, old=old)
