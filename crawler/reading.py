"""Turn a visit into a post with its images, or into the entries of a list."""

from dataclasses import dataclass
from typing import Any

from corpus.batches import BatchWriter
from corpus.ledger import Entry
from corpus.privacy import mask_post
from corpus.records import Post, url_id
from crawler.extraction import Article, count_own_links, extract
from crawler.failures import FetchError
from crawler.galleries import Collector, Gallery
from crawler.listings import Listing, find_listings
from crawler.page import Page
from crawler.roles import Roles
from crawler.scope import Scope
from crawler.stand_ins import is_stand_in
from crawler.template import Template
from crawler.urls import is_file
from crawler.visits import Visit


@dataclass(frozen=True)
class Reading:
    visit: Visit
    own_links: int = 0
    post: Post | None = None
    gallery: Gallery | None = None
    stand_in: Post | None = None
    """A wall or an error page."""
    old: Post | None = None
    listed: tuple[Post, ...] = ()
    """Entries that are not fetched: a title, a date and a link."""
    error: FetchError | None = None


class Reader:
    def __init__(
        self,
        source: str,
        scope: Scope,
        others: list[Scope],
        mask: bool,
        collector: Collector,
        writer: BatchWriter,
    ) -> None:
        """`others` are the other sources' scopes, whose pages are crawled and not merely listed."""
        self._source = source
        self._scope, self._others = scope, others
        self._mask = mask
        self._collector = collector
        self._writer = writer

    async def read(self, visit: Visit, template: Template, entry: Entry) -> Reading:
        if (page := visit.page) is None or not page.blocks:
            return Reading(visit, error=visit.error)
        roles = Roles(page, template)
        article = extract(page, roles)
        listings = list(find_listings(page, roles, self._is_page))
        if article and _is_list(page, article, listings):
            article = None
        own_links = 0 if article and article.published else count_own_links(roles)
        if article is None:
            longest = {item.url: item for item in sorted(listings, key=lambda it: len(it.title))}
            listed = (
                self._post(url=it.url, title=it.title, published=it.published)
                for it in longest.values()
            )
            return Reading(visit, own_links, listed=tuple(listed))
        old = self._writer.stored(entry.post or url_id(page.url))
        old = old if (old and old.source == self._source) or entry.post else None
        try:
            gallery = await self._collector.collect(page.url, article, old, entry)
        except FetchError as error:
            return Reading(visit, error=error)
        text = "\n".join(filter(None, [article.text, *gallery.lines]))
        post = self._post(
            url=page.url,
            title=article.title,
            texts=(text,) if text else (),
            media=tuple(gallery.media),
            author=article.author,
            published=article.published,
        )
        if is_stand_in(post, old) or (entry.is_list and not (old or post.published or post.media)):
            return Reading(visit, own_links, stand_in=post)
        has_content = post.texts or post.media or post.published
        return Reading(visit, own_links, post if has_content else None, gallery, old=old)

    def _post(self, **fields: Any) -> Post:
        post = Post(source=self._source, **fields)
        return mask_post(post) if self._mask else post

    def _is_page(self, url: str) -> bool:
        if self._scope.is_on_site(url):
            return not is_file(url)
        return any(other.allows(url) for other in self._others)


def _is_list(page: Page, article: Article, listings: list[Listing]) -> bool:
    """A list of attachments reads like prose, and its first date like a byline."""
    if article.box is not None or len(listings) < 2:
        return False
    rest = article.body.difference(*(range(item.box.start, item.box.end) for item in listings))
    return sum(len(page.blocks[at].text) or 100 for at in rest) < 40
