"""One request through Scrapy's downloader: at the site's pace, with its cookies, tried again."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from scrapy import Request
from scrapy.core.engine import ExecutionEngine
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest, StopDownload
from scrapy.http import Headers, Response

from corpus.addresses import BAD_CERTIFICATE, is_loopback
from corpus.settings import CrawlSettings, Source
from crawler.cookies import read_cookies
from crawler.failures import LimitError, OutageError
from crawler.pace import POLITE_DELAY, UNDELAYED_CONCURRENCY, OutOfTimeError, Pace
from crawler.resolver import GuardedResolver
from crawler.scope import Scope
from crawler.urls import host_of, site_of

ATTEMPTS = 3
# Robots.txt, redirects and retries are ours, so that every hop and attempt is checked and paced.
MIDDLEWARES = (
    "downloadtimeout.DownloadTimeoutMiddleware",
    "defaultheaders.DefaultHeadersMiddleware",
    "useragent.UserAgentMiddleware",
    "httpcompression.HttpCompressionMiddleware",
    "httpproxy.HttpProxyMiddleware",
)

ATTACHMENT = re.compile(rb"(image|video|audio)/|application/(?!.*(xml|html)(;|$))", re.IGNORECASE)

Paces = defaultdict[str, Pace]


class Wanted(NamedTuple):
    most_bytes: int
    only_markup: bool = False


def stop_at_attachments(headers: Headers, request: Request) -> None:
    """A link that looks like a page's often leads to a large file."""
    if request.meta["only_markup"] and ATTACHMENT.match(headers.get("Content-Type") or b""):
        raise StopDownload(fail=False)


def scrapy_settings(settings: CrawlSettings) -> dict[str, object]:
    return {
        "USER_AGENT": settings.user_agent,
        "DEFAULT_REQUEST_HEADERS": {"Accept": "*/*", "Accept-Language": "zh-CN,zh;q=0.9,en;q=0.8"},
        "DOWNLOAD_TIMEOUT": settings.timeout,
        "COMPRESSION_MAX_ENCODINGS": 3,  # a proxy may pack what is packed already
        "DOWNLOAD_DELAY": 0,
        "CONCURRENT_REQUESTS_PER_DOMAIN": UNDELAYED_CONCURRENCY,
        "RESPONSE_MAX_ACTIVE_SIZE": 0,  # the walk's windows bound what is in memory
        "TWISTED_DNS_RESOLVER": GuardedResolver,
        # Scrapy imports a component even to switch it off, and some would open ports.
        "EXTENSIONS_BASE": {},
        "SPIDER_MIDDLEWARES_BASE": {},
        "DOWNLOADER_MIDDLEWARES_BASE": {
            f"scrapy.downloadermiddlewares.{name}": order for order, name in enumerate(MIDDLEWARES)
        },
        "LOG_LEVEL": "CRITICAL",
    }


class Downloader:
    def __init__(
        self, engine: ExecutionEngine, paces: Paces, source: Source, settings: CrawlSettings
    ) -> None:
        self._engine = engine
        self._paces = paces
        self._delay = settings.delay if source.delay is None else source.delay
        self._scope = Scope(source)
        self._cookies = read_cookies(source.cookies) if source.cookies else []

    def pace(self, url: str) -> Pace:
        pace = self._paces[site_of(url)]
        default = 0 if is_loopback(host_of(url)) else POLITE_DELAY
        pace.slow_to(default if self._delay is None else self._delay)
        return pace

    async def download(self, url: str, headers: dict[str, str], wanted: Wanted) -> Response:
        try:
            for _ in range(ATTEMPTS - 1):
                with suppress(OutageError):
                    return await self._attempt(url, headers, wanted)
            return await self._attempt(url, headers, wanted)
        except OutOfTimeError as pause:
            if self._scope.is_on_site(url):
                raise
            raise OutageError(str(pause)) from None  # an image's host must not end the crawl

    async def _attempt(self, url: str, headers: dict[str, str], wanted: Wanted) -> Response:
        meta: dict[str, object] = {
            "download_slot": site_of(url),
            "download_maxsize": wanted.most_bytes,
            "only_markup": wanted.only_markup,
            "verbatim_url": True,  # it is escaped already
        }
        if is_loopback(host_of(url)):
            meta["proxy"] = None
        pace = self.pace(url)
        async with pace.turn():
            try:
                request = Request(url, headers=headers | self._cookie_header(url), meta=meta)
                response = await self._engine.download_async(request)
            except (DownloadCancelledError, IgnoreRequest):  # as it came, or once unpacked
                raise LimitError(f"it is over the limit of {wanted.most_bytes >> 20} MB") from None
            except Exception as error:  # DNS, TLS, a refusal, a time-out
                raise OutageError(_describe(error)) from None
            if response.status >= 500 or response.status in (408, 429):
                retry_after = response.headers.get("Retry-After")
                pace.heed(response.status, retry_after.decode("latin-1") if retry_after else None)
                raise OutageError(f"HTTP {response.status}")
        return response

    def _cookie_header(self, url: str) -> dict[str, str]:
        """A browser's export holds every site's cookies; only the source's own are ever sent."""
        sent = [f"{cookie.name}={cookie.value}" for cookie in self._cookies if cookie.goes_to(url)]
        return {"Cookie": "; ".join(sent)} if sent and self._scope.is_on_site(url) else {}


def _describe(error: Exception) -> str:
    said = str(error).rstrip(".") or type(error).__name__
    is_certificate = "certificate verify failed" in said or "VerificationError" in said
    return BAD_CERTIFICATE if is_certificate else said
