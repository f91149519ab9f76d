"""Turn a visit into a post with its images, or into the entries of a list."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from corpus.batches import BatchWriter
from corpus.ledger import Entry
from corpus.privacy import mask_post
from corpus.records import Post, url_id
from crawler.attachments import is_file
from crawler.continuations import is_later_page, joined, later_pages
from crawler.extraction import Article, count_own_links, extract
from crawler.failures import FetchError, OutageError
from crawler.galleries import Collector, Gallery
from crawler.listings import Listing, find_listings
from crawler.page import Page
from crawler.roles import Roles
from crawler.scope import Scope
from crawler.stand_ins import is_stand_in
from crawler.template import Template
from crawler.visits import Visit, Visitor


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
    headlines: dict[str, tuple[str, date | None]] = field(default_factory=dict)
    """Of all entries, by their URLs."""
    is_continuation: bool = False
    """A later page of a post, which was read with the first."""
    error: FetchError | None = None


class Reader:
    def __init__(
        self,
        source: str,
        scope: Scope,
        others: list[Scope],
        mask: bool,
        visitor: Visitor,
        collector: Collector,
        writer: BatchWriter,
    ) -> None:
        """`others` are the other sources' scopes, whose pages are crawled and not merely listed."""
        self._source = source
        self._scope, self._others = scope, others
        self._mask = mask
        self._visitor, self._collector = visitor, collector
        self._writer = writer

    async def read(self, visit: Visit, template: Template, entry: Entry) -> Reading:
        if (page := visit.page) is None or not page.blocks:
            return Reading(visit, error=visit.error)
        roles = Roles(page, template)
        article = extract(page, roles)
        may_be_list = article is None or article.box is None
        listings = list(find_listings(page, roles)) if may_be_list else []
        if article and _is_list(
            page, article, [it for it in listings if not self._is_page(it.url)]
        ):
            article = None
        own_links = 0 if article and article.published else count_own_links(roles)
        if article is None:
            return self._read_list(visit, own_links, listings)
        if article.published and is_later_page(page):
            return Reading(visit, is_continuation=True)
        try:
            if article.published and later_pages(page):
                article = joined(article, await self._continue(page, template))
            old = self._writer.stored(entry.post or url_id(page.url))
            old = old if (old and old.source == self._source) or entry.post else None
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

    async def _continue(self, page: Page, template: Template) -> list[Article]:
        urls, articles = later_pages(page), []
        for url in urls:  # it grows
            visit = await self._visitor.visit(url, Entry()) if self._scope.allows(url) else None
            if visit and isinstance(visit.error, OutageError):
                raise visit.error
            if visit and (later := visit.page):
                articles.append(extract(later, Roles(later, template)))
                urls += [link for link in later_pages(later) if link not in urls]
        return list(filter(None, articles))

    def _read_list(self, visit: Visit, own_links: int, listings: list[Listing]) -> Reading:
        fullest = sorted(listings, key=lambda it: (it.published is not None, len(it.title)))
        entries = {
            url: self._post(url=url, title=title, published=day) for url, title, day, _ in fullest
        }
        away = tuple(post for url, post in entries.items() if not self._is_page(url))
        headlines = {url: (post.title, post.published) for url, post in entries.items()}
        return Reading(visit, own_links, listed=away, headlines=headlines)

    def _post(self, **fields: Any) -> Post:
        post = Post(source=self._source, **fields)
        return mask_post(post) if self._mask else post

    def _is_page(self, url: str) -> bool:
        if self._scope.is_on_site(url):
            return not is_file(url)
        return any(other.allows(url) for other in self._others)


def _is_list(page: Page, article: Article, listings: list[Listing]) -> bool:
    """A list of attachments reads like prose, and its first date like a byline."""
    if len(listings) < 2:
        return False
    rest = article.body.difference(*(range(item.box.start, item.box.end) for item in listings))
    return sum(len(page.blocks[at].text) or 100 for at in rest) < 40
