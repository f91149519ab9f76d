"""Download through Scrapy as a good citizen: robots.txt, a steady pace, no stray redirect."""

import asyncio
from collections.abc import Awaitable, Callable
from urllib.parse import urljoin, urlsplit

from protego import Protego
from scrapy import Request
from scrapy.core.engine import ExecutionEngine
from scrapy.exceptions import DownloadCancelledError
from scrapy.http import Response

from corpus.addresses import is_loopback
from corpus.media import MAX_BYTES
from corpus.settings import CrawlSettings
from crawler.urls import host_of, resolve, site_of

POLITE_DELAY = 1.0
UNDELAYED_CONCURRENCY = 4
MAX_REDIRECTS = 10
REDIRECTS = (301, 302, 303, 307, 308)

Permit = Callable[[str], Awaitable[bool]]


class FetchError(Exception):
    """The URL gives nothing, and asking again would not help."""


class OutageError(FetchError):
    """The URL gives nothing just now."""


class DisallowedError(FetchError):
    """The URL is not ours to fetch."""


def scrapy_settings(settings: CrawlSettings) -> dict[str, object]:
    return {
        "USER_AGENT": settings.user_agent,
        "DEFAULT_REQUEST_HEADERS": {"Accept": "*/*", "Accept-Language": "zh-CN,zh;q=0.9,en;q=0.8"},
        "DOWNLOAD_TIMEOUT": settings.timeout,
        "DOWNLOAD_MAXSIZE": MAX_BYTES,
        "DOWNLOAD_WARNSIZE": 0,
        "DOWNLOAD_DELAY_JITTER": 0,
        "RESPONSE_MAX_ACTIVE_SIZE": 0,  # the walk's windows bound what is in memory
        # Fetcher does these itself, so that every hop is checked, robots.txt's own included.
        "ROBOTSTXT_OBEY": False,
        "REDIRECT_ENABLED": False,
        "METAREFRESH_ENABLED": False,
        # These would open ports, or fetch the public suffix list.
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "COOKIES_ENABLED": False,
        "LOG_LEVEL": "CRITICAL",
    }


class Fetcher:
    def __init__(self, engine: ExecutionEngine, user_agent: str, delay: float | None) -> None:
        self._engine = engine
        self._user_agent = user_agent
        self._delay = delay
        self._rules: dict[str, asyncio.Task[Protego]] = {}

    async def get(self, url: str, permit: Permit, referer: str | None = None) -> Response:
        """`permit` is asked about every URL that `url` redirects to."""

        async def permit_and_obey(target: str) -> bool:
            return await permit(target) and await self._robots_allow(target)

        if not await self._robots_allow(url):
            raise DisallowedError("robots.txt forbids it")
        return await self._follow(url, permit_and_obey, referer)

    async def _follow(self, url: str, permit: Permit, referer: str | None = None) -> Response:
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._download(url, referer)
            location = response.headers.get("Location")
            if response.status >= 500 or response.status in (408, 429):
                raise OutageError(f"HTTP {response.status}")
            if response.status not in REDIRECTS or not location:
                if response.status != 200:
                    raise FetchError(f"HTTP {response.status}")
                return response
            reference = location.decode(errors="replace")
            target = resolve(reference, url)
            if target is None or not await permit(target):
                raise DisallowedError(f"it redirects to {reference}, which is out of bounds")
            url = target
        raise FetchError(f"more than {MAX_REDIRECTS} redirects")

    async def _download(self, url: str, referer: str | None) -> Response:
        self._slow_to(url, 0)
        meta: dict[str, object] = {"download_slot": site_of(url)}
        if is_loopback(host_of(url)):
            meta["proxy"] = None
        try:
            request = Request(url, headers={"Referer": referer} if referer else None, meta=meta)
            return await self._engine.download_async(request)
        except DownloadCancelledError:
            raise FetchError(f"over the limit of {MAX_BYTES >> 20} MB") from None
        except Exception as error:  # DNS, TLS, a refusal, a time-out: Scrapy has retried them
            raise OutageError(str(error).rstrip(".") or type(error).__name__) from None

    async def _robots_allow(self, url: str) -> bool:
        address = urljoin(url, "/robots.txt")
        if address not in self._rules:
            self._rules[address] = asyncio.create_task(self._read_rules(address))
        rules = await asyncio.shield(self._rules[address])
        return rules.can_fetch(url, self._user_agent)

    async def _read_rules(self, address: str) -> Protego:
        async def is_same_site(target: str) -> bool:
            return site_of(target) == site_of(address)

        try:
            response = await self._follow(address, is_same_site)
        except OutageError as error:  # rules that cannot be read may forbid anything
            raise OutageError(f"{urlsplit(address).netloc} does not answer ({error})") from None
        except FetchError:
            return Protego.parse("")
        rules = Protego.parse(response.body.decode("utf-8-sig", errors="replace"))
        self._slow_to(address, rules.crawl_delay(self._user_agent) or 0)
        return rules

    def _slow_to(self, url: str, seconds: float) -> None:
        """Sources that share a site share its pace, which only ever gets slower."""
        default = 0 if is_loopback(host_of(url)) else POLITE_DELAY
        downloader, site = self._engine.downloader, site_of(url)
        current = downloader.per_slot_settings.get(site, {}).get("delay", 0)
        delay = max(current, seconds, default if self._delay is None else self._delay)
        concurrency = 1 if delay else UNDELAYED_CONCURRENCY
        downloader.per_slot_settings[site] = {"delay": delay, "concurrency": concurrency}
        if slot := downloader.slots.get(site):
            slot.delay, slot.concurrency = delay, concurrency
