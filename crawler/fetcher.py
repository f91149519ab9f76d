"""Download through Scrapy as a good citizen: robots.txt, a steady pace, no stray redirect."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from urllib.parse import urljoin, urlsplit

from protego import Protego
from scrapy import Request
from scrapy.core.engine import ExecutionEngine
from scrapy.exceptions import DownloadCancelledError
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from corpus.addresses import is_loopback
from corpus.digests import digest
from corpus.ledger import Validator
from corpus.media import MAX_BYTES
from corpus.records import url_id
from corpus.settings import CrawlSettings
from crawler.journal import Answer, Journal
from crawler.urls import host_of, resolve, site_of

POLITE_DELAY = 1.0
UNDELAYED_CONCURRENCY = 4
MAX_REDIRECTS = 10
REDIRECTS = (301, 302, 303, 307, 308)
NOT_MODIFIED = 304
GONE = (404, 410)
KEPT_HEADERS = ("Content-Type", "Location", "ETag", "Last-Modified", "Date")

Permit = Callable[[str], Awaitable[bool]]


class FetchError(Exception):
    """The URL gives nothing, and asking again would not help."""


class OutageError(FetchError):
    """The URL gives nothing just now."""


class DisallowedError(FetchError):
    """The URL is not ours to fetch."""


class GoneError(FetchError):
    """The site says that there is no such page."""


class OutOfTimeError(Exception):
    """The source's time budget is spent."""


@dataclass(frozen=True)
class Errand:
    url: str
    permit: Permit
    """Asked about every URL that it redirects to."""
    page: str | None = None
    """The page that it is journalled under; without one it is always fetched afresh."""
    referer: str | None = None
    validator: Validator = field(default_factory=dict)


def validator_of(response: Response) -> Validator:
    headers = _kept_headers(response)
    modified = headers.get("Last-Modified")
    # A page that changed in the second of our request may change again within it, unseen.
    is_settled = modified != headers.get("Date")
    validator = {"If-None-Match": headers.get("ETag"), "If-Modified-Since": is_settled and modified}
    return {name: value for name, value in validator.items() if isinstance(value, str) and value}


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
    def __init__(
        self,
        engine: ExecutionEngine,
        user_agent: str,
        delay: float | None,
        budget: float | None,
        journal: Journal,
    ) -> None:
        self._engine = engine
        self._user_agent = user_agent
        self._delay = delay
        self._budget = math.inf if budget is None else budget
        self._started = time.monotonic()
        self._journal = journal
        self._rules: dict[str, asyncio.Task[Protego]] = {}

    @property
    def is_past_half_time(self) -> bool:
        return self._seconds_left < self._budget / 2

    @property
    def _seconds_left(self) -> float:
        return self._budget - (time.monotonic() - self._started)

    async def get(self, errand: Errand) -> Response:
        """Its status is 200 or, for an errand with a validator, 304."""

        async def permit_and_obey(target: str) -> bool:
            return await errand.permit(target) and await self._robots_allow(target)

        if not await self._robots_allow(errand.url):
            raise DisallowedError("robots.txt forbids it")
        return await self._follow(replace(errand, permit=permit_and_obey))

    async def _follow(self, errand: Errand) -> Response:
        page = url_id(errand.url)
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._replay_or_download(errand)
            status, location = response.status, response.headers.get("Location")
            if status == 200 or (status == NOT_MODIFIED and errand.validator):
                return response
            if status >= 500 or status in (408, 429):
                raise OutageError(f"HTTP {status}")
            if status not in REDIRECTS or not location:
                is_same_page = url_id(errand.url) == page
                raise (GoneError if status in GONE and is_same_page else FetchError)(
                    f"HTTP {status}"
                )
            reference = location.decode(errors="replace")
            target = resolve(reference, errand.url)
            if target is None or not await errand.permit(target):
                raise DisallowedError(f"it redirects to {reference}, which is out of bounds")
            errand = replace(errand, url=target, validator={})
        raise FetchError(f"more than {MAX_REDIRECTS} redirects")

    async def _replay_or_download(self, errand: Errand) -> Response:
        request = digest(errand.url, errand.validator)
        if errand.page and (answer := self._journal.replay(errand.page, request)):
            headers = Headers(answer.headers, encoding="latin-1")
            kind = responsetypes.from_args(headers=headers, url=errand.url, body=answer.body)
            return kind(errand.url, answer.status, headers, answer.body)
        if (seconds := self._seconds_left) <= 0:
            raise OutOfTimeError
        try:
            async with asyncio.timeout(seconds if math.isfinite(seconds) else None):
                response = await self._download(errand)
        except TimeoutError:
            raise OutOfTimeError from None
        if errand.page and response.status < 400:
            answer = Answer(response.status, _kept_headers(response), response.body)
            self._journal.record(errand.page, request, answer)
        return response

    async def _download(self, errand: Errand) -> Response:
        url = errand.url
        self._slow_to(url, 0)
        meta: dict[str, object] = {"download_slot": site_of(url)}
        if is_loopback(host_of(url)):
            meta["proxy"] = None
        headers = errand.validator | ({"Referer": errand.referer} if errand.referer else {})
        try:
            return await self._engine.download_async(Request(url, headers=headers, meta=meta))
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
            response = await self._follow(Errand(address, is_same_site))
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


def _kept_headers(response: Response) -> dict[str, str]:
    values = {name: response.headers.get(name) for name in KEPT_HEADERS}
    return {name: value.decode("latin-1") for name, value in values.items() if value}
