"""Which URLs belong to a source."""

import asyncio
import re
from functools import lru_cache

from corpus.addresses import is_loopback, is_public
from corpus.settings import Source
from crawler.areas import Area, find_area
from crawler.attachments import is_file
from crawler.failures import OutageError
from crawler.page import Page
from crawler.urls import CACHED, host_of, is_login, resolve, site_of

# Followed with the user's cookies, such a link would act in their name.
ACTIONS = re.compile(
    r"log_?-?(out|off)|sign_?-?out|(delete|remove)(?!d\b)|cancel(?!l?ed|lation)|unsubscribe|"
    r"(?<![a-z])(del|exit|quit|(un)?follow|like|vote|join)(?![a-z])",
    re.IGNORECASE,
)
ACTION_LABELS = re.compile(r"\W*(安全)?(退出|注销|登出|删除|取消|关注|点?赞|加入|收藏)\w{,2}\W*")

Areas = dict[str, Area | None]
"""By start URL."""


class Scope:
    def __init__(self, source: Source, areas: Areas | None = None) -> None:
        self._source = source
        self.start_urls = list(dict.fromkeys(resolve(url) or url for url in source.urls))
        self._is_loopback = any(is_loopback(host_of(url)) for url in self.start_urls)
        self.sites = {site_of(url) for url in self.start_urls}
        self._areas = {} if areas is None else areas
        self._public: dict[str, bool] = {}
        self.allows = lru_cache(maxsize=CACHED)(self._allows)

    def mark_out(self, start_url: str, page: Page) -> None:
        """The user's own `scope` beats what a profile says."""
        self._areas[start_url] = None if self._source.scope else find_area(start_url, page)

    @property
    def is_whole_site(self) -> bool:
        return not self._areas or None in self._areas.values()

    def is_on_site(self, url: str) -> bool:
        return site_of(url) in self.sites

    async def may_serve_files(self, url: str) -> bool:
        """Images, PDFs and robots.txt may come from the source's hosts and from public ones."""
        named = (host.lower().removeprefix("www.") for host in self._source.image_hosts)
        if self.is_on_site(url) or site_of(url) in named:
            return not self.is_action(url)
        if self._is_loopback:
            return False
        if (host := host_of(url)) not in self._public:
            try:
                self._public[host] = await asyncio.to_thread(is_public, host)
            except OSError as error:
                raise OutageError(f"{host} cannot be looked up ({error})") from None
        return self._public[host]

    def is_action(self, url: str) -> bool:
        has_cookies = self._source.cookies and self.is_on_site(url)
        return bool(has_cookies and not is_file(url) and ACTIONS.search(url.split("/", 3)[-1]))

    def without_actions(self, links: dict[str, str]) -> dict[str, str]:
        if not self._source.cookies:
            return links
        return {link: label for link, label in links.items() if not ACTION_LABELS.fullmatch(label)}

    def excludes(self, url: str) -> bool:
        return any(pattern.search(url) for pattern in self._source.exclude)

    def has_page(self, url: str) -> bool:
        areas = filter(None, self._areas.values())
        return self.allows(url) and (self.is_whole_site or any(a.holds(url) for a in areas))

    def has_map(self, url: str) -> bool:
        return self.is_whole_site and self.is_on_site(url) and not self.excludes(url)

    def leads(self, url: str, link: str) -> bool:
        """Whether a link to one of the source's pages is followed from here."""
        areas = filter(None, self._areas.values())
        return self.is_whole_site or any(area.leads(url, link) for area in areas)

    def _allows(self, url: str) -> bool:
        if not self.is_on_site(url) or is_file(url) or is_login(url) or self.excludes(url):
            return False
        if self.is_action(url):
            return False
        return not self._source.scope or any(rule.search(url) for rule in self._source.scope)
