"""Get a URL: within robots.txt and the time budget, with no stray redirect, and only once."""

import asyncio
import math
import re
import string
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from urllib.parse import quote, urlsplit

from protego import Protego
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from corpus.digests import digest
from corpus.ledger import Validator
from corpus.records import url_id
from crawler.downloader import Downloader, Wanted
from crawler.failures import (
    DisallowedError,
    ElsewhereError,
    FetchError,
    GoneError,
    LimitError,
    OutageError,
    WallError,
)
from crawler.journal import Answer, Journal
from crawler.limits import MAX_PAGE_BYTES, MAX_REDIRECTS
from crawler.pace import OutOfTimeError
from crawler.scope import Scope
from crawler.urls import absolute, canonical, is_login, resolve

REDIRECTS = (301, 302, 303, 307, 308)
NOT_MODIFIED = 304
GONE = (404, 410)
MAX_RULES_BYTES = 512 << 10  # the least that RFC 9309 asks for
WALLS = {401: "HTTP 401: it needs a login", 403: "HTTP 403: it needs a login, or refuses crawlers"}
ROBOTS = Wanted(MAX_PAGE_BYTES)
KEPT_HEADERS = ("Content-Type", "Location", "ETag", "Last-Modified", "Date")
PRODUCT = re.compile(r"[\w-]+/\d[\w.]*")

Permit = Callable[[str], Awaitable[bool]]


@dataclass(frozen=True)
class Errand:
    url: str
    permit: Permit
    """Asked about every URL that it redirects to."""
    wanted: Wanted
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


class Fetcher:
    def __init__(
        self,
        downloader: Downloader,
        scope: Scope,
        user_agent: str,
        budget: float | None,
        journal: Journal | None,
    ) -> None:
        self._downloader = downloader
        self._scope = scope
        # Protego would take a group for any word of the comment, such as "crawler", to be ours.
        self._robot_name = " ".join(PRODUCT.findall(user_agent)) or user_agent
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
            if status not in REDIRECTS or not location:
                if status in WALLS:
                    raise WallError(WALLS[status])
                is_same_page = url_id(errand.url) == page
                raise (GoneError if status in GONE and is_same_page else FetchError)(
                    f"HTTP {status}"
                )
            reference = quote(location, safe=string.punctuation)  # its bytes may be GBK
            # A site that adds a session to the URL would add it for ever if it were left out.
            target = absolute(reference, errand.url)
            shown = reference.partition("?")[0]  # the rest may be a ticket
            if target and is_login(target):
                raise WallError(f"it redirects to the login page {shown}")
            if target is None or not await errand.permit(canonical(target)):
                raise ElsewhereError(
                    f"it redirects to {shown}, which is out of bounds", target and canonical(target)
                )
            errand = replace(errand, url=target, validator={})
        raise LimitError(f"it is over the limit of {MAX_REDIRECTS} redirects")

    async def _replay_or_download(self, errand: Errand) -> Response:
        request = digest(errand.url, errand.validator)
        if self._journal and errand.page and (answer := self._journal.replay(errand.page, request)):
            return _response(errand.url, answer)
        if (seconds := self._seconds_left) <= 0:
            raise OutOfTimeError
        headers = errand.validator | ({"Referer": errand.referer} if errand.referer else {})
        try:
            async with asyncio.timeout(seconds if math.isfinite(seconds) else None):
                response = await self._downloader.download(errand.url, headers, errand.wanted)
        except TimeoutError:
            raise OutOfTimeError from None
        answer = Answer(response.status, _kept_headers(response), response.body)
        if self._journal and errand.page and response.status < 400:
            self._journal.record(errand.page, request, answer)
        return _response(errand.url, answer)

    async def _robots_allow(self, url: str) -> bool:
        return (await self._rules_for(url)).can_fetch(url, self._robot_name)

    async def sitemaps(self, url: str) -> list[str]:
        """Those that the site's robots.txt names, or else the usual one."""
        named = list((await self._rules_for(url)).sitemaps) or ["sitemap.xml"]
        return list(filter(None, (resolve(name, _rules_address(url)) for name in named)))

    async def _rules_for(self, url: str) -> Protego:
        address = _rules_address(url)
        if address not in self._rules:
            self._rules[address] = asyncio.create_task(self._read_rules(address))
        return await asyncio.shield(self._rules[address])

    async def _read_rules(self, address: str) -> Protego:
        try:
            response = await self._follow(Errand(address, self._scope.may_serve_files, ROBOTS))
        except OutageError as error:  # rules that cannot be read may forbid anything
            raise OutageError(f"{urlsplit(address).netloc} does not answer ({error})") from None
        except FetchError:
            return Protego.parse("")
        # A rule that is cut short would forbid more than it says.
        lines = (response.body + b"\n")[:MAX_RULES_BYTES].replace(b"\r", b"\n").rpartition(b"\n")[0]
        rules = Protego.parse(lines.decode("utf-8-sig", errors="replace"))
        self._downloader.pace(address).obey(rules.crawl_delay(self._robot_name) or 0)
        return rules


def _rules_address(url: str) -> str:
    return "/".join([*url.split("/", 3)[:3], "robots.txt"])


def _response(url: str, answer: Answer) -> Response:
    """Unlike Scrapy's own, it is HTML despite a header such as `Content-Encoding: UTF-8`."""
    headers = Headers(answer.headers, encoding="latin-1")
    kind = responsetypes.from_args(headers=headers, url=url, body=answer.body)
    return kind(url, answer.status, headers, answer.body)


def _kept_headers(response: Response) -> dict[str, str]:
    values = {name: response.headers.get(name) for name in KEPT_HEADERS}
    return {name: value.decode("latin-1") for name, value in values.items() if value}
