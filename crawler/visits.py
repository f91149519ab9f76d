"""Ask for one URL, and make a Page of the answer."""

import re
from dataclasses import dataclass, field, replace

from scrapy.http import HtmlResponse, Response

from corpus.ledger import Entry, Validator
from crawler import sessions
from crawler.downloader import Wanted
from crawler.failures import FetchError, GarbledError, WallError
from crawler.fetcher import NOT_MODIFIED, Errand, Fetcher, validator_of
from crawler.limits import MAX_PAGE_BYTES, MAX_SITEMAP_BYTES
from crawler.maps import parse_map
from crawler.page import Page
from crawler.parsing import parse_page
from crawler.profile import Profiles
from crawler.scope import Scope
from crawler.stand_ins import is_login_form
from crawler.urls import canonical

PAGE = Wanted(MAX_PAGE_BYTES, only_markup=True)
GARBLED_CHARACTERS = 40
MAP = Wanted(MAX_SITEMAP_BYTES)
# Servers send these when nobody has configured them; the page itself knows better.
DEFAULT_CHARSET = re.compile(rb"iso-8859-1|latin-?1|us-ascii", re.IGNORECASE)


@dataclass(frozen=True)
class Visit:
    """With neither a page nor an error, the page is unchanged or is another visit's."""

    url: str
    final_url: str
    page: Page | None = None
    validator: Validator = field(default_factory=dict)
    error: FetchError | None = None
    size: int = 0


class Visitor:
    def __init__(self, fetcher: Fetcher, scope: Scope, profiles: Profiles) -> None:
        self._fetcher = fetcher
        self._scope = scope
        self._profiles = profiles
        self._session_names: set[str] = set()

    async def visit(self, url: str, entry: Entry) -> Visit:
        is_start = url in self._scope.start_urls

        async def permit(target: str) -> bool:
            is_free = is_start or entry.is_map
            return self._scope.is_on_site(target) if is_free else self._scope.has_page(target)

        # A hub from the journal would hide what was posted since the kill.
        journalled = None if is_start or entry.is_hub else url
        wanted = MAP if entry.is_map or url.endswith(".gz") else PAGE
        errand = Errand(url, permit, wanted, journalled, validator=entry.validator)
        try:
            response = await self._fetcher.get(errand)
            if response.status == NOT_MODIFIED:
                return Visit(url, url)
            page = self._to_page(response, entry.is_map)
            if is_start:
                await self._learn_sessions(page, replace(errand, validator={}))
                page = replace(page, maps=[*await self._fetcher.sitemaps(page.url), *page.maps])
            elif not entry.is_map:  # each post of a blog names a feed of its comments
                page = replace(page, maps=[])
        except FetchError as error:
            return Visit(url, url, error=error)
        page = self._without_sessions(replace(page, links=self._scope.without_actions(page.links)))
        return Visit(url, page.url, page, validator_of(response), size=len(response.body))

    def _to_page(self, response: Response, is_map: bool) -> Page:
        url = canonical(response.url)
        if is_map or not isinstance(response, HtmlResponse):
            return parse_map(url, response.body)
        if DEFAULT_CHARSET.search(response.headers.get("Content-Type") or b""):
            response = response.replace(headers={}, encoding=None)
        if response.text.count("\ufffd") > max(GARBLED_CHARACTERS, len(response.body) // 200):
            raise GarbledError(f"it is not in {response.encoding}, as its server or its head says")
        page = parse_page(url, response.text, response.encoding, self._profiles)
        if is_login_form(page):
            raise WallError("it shows a login form")
        return page

    async def _learn_sessions(self, page: Page, errand: Errand) -> None:
        if names := sessions.suspects(page.url, page.links):
            again = self._to_page(await self._fetcher.get(errand), is_map=False)
            self._session_names |= sessions.changing(names, page.links, again.links)

    def _without_sessions(self, page: Page) -> Page:
        if not (names := self._session_names):
            return page
        links = {canonical(link, names): label for link, label in page.links.items()}
        anchors = [anchor._replace(url=canonical(anchor.url, names)) for anchor in page.anchors]
        return replace(page, url=canonical(page.url, names), links=links, anchors=anchors)
