"""Download URLs into files, several at once, on a thread of its own."""

import asyncio
import base64
import gzip
import ssl
import string
import threading
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import aiohttp
import httpx
from aiohttp.http import HttpProcessingError

from corpus.addresses import BAD_CERTIFICATE
from corpus.errors import InputError, UnreadableError
from corpus.retry_after import seconds_in
from corpus.settings import Source
from pipelines.importing.guard import Guard
from pipelines.importing.hosts import MAX_SILENCE, Host
from pipelines.importing.kinds import check_size

USER_AGENT = "tuwen/0.1 (downloads the files that its user's table lists)"
AT_ONCE = 32
ATTEMPTS = 3
BACKOFF = 0.5
MAX_REDIRECTS = 10
REDIRECTS = (301, 302, 303, 307, 308)
GZIP_ERRORS = (gzip.BadGzipFile, zlib.error, EOFError)
# A download may take that long, and a second more for each of these bytes that it has brought.
GRACE, BYTES_PER_SECOND = 120.0, 50_000


class Order(NamedTuple):
    url: str
    file: Path
    max_bytes: int
    named_by: str | None = None
    """The URL of the table that names it, unless the user's own does."""


class _PassingError(UnreadableError):
    """Another attempt may succeed."""


@contextmanager
def downloading(source: Source, guard: Guard) -> Iterator["Downloader"]:
    """What is still under way at the end is cancelled."""
    started: Future[asyncio.AbstractEventLoop] = Future()
    is_over = asyncio.Event()

    async def serve() -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(AT_ONCE))  # look-ups block
        started.set_result(loop)
        await is_over.wait()

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    try:
        yield Downloader(source, guard, started.result())
    finally:
        started.result().call_soon_threadsafe(is_over.set)
        thread.join()


class Downloader:
    def __init__(self, source: Source, guard: Guard, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._delay = source.delay or 0
        try:
            self._tls = httpx.create_ssl_context(verify=source.verify_tls)
        except OSError as error:
            raise InputError(f"SSL_CERT_FILE cannot be read as certificates ({error})") from None
        self._guard = guard
        self._hosts: dict[tuple[str, bytes], Host] = {}
        self._slots = asyncio.Semaphore(AT_ONCE)

    def start(self, order: Order) -> Future[None]:
        """One that fails raises UnreadableError, and leaves no file."""
        return asyncio.run_coroutine_threadsafe(self._download(order), self._loop)

    async def _download(self, order: Order) -> None:
        for attempt in range(ATTEMPTS):
            try:
                await self._follow(order)
                return
            except UnreadableError as error:
                order.file.unlink(missing_ok=True)
                if not isinstance(error, _PassingError) or attempt == ATTEMPTS - 1:
                    raise
            await asyncio.sleep(BACKOFF * 2**attempt)

    async def _follow(self, order: Order) -> None:
        url, is_trusted = _parse(order.url), True
        own_host = order.named_by and httpx.URL(order.named_by).host
        for _ in range(MAX_REDIRECTS + 1):
            if (key := (url.scheme, url.netloc)) not in self._hosts:
                self._hosts[key] = Host(url, self._delay, self._tls)
            host = self._hosts[key]
            may_be_private = is_trusted and own_host in (None, url.host)
            async with host.turn(), self._slots:
                with _explained():
                    location = await self._exchange(host, url, may_be_private, order)
            if location is None:
                return
            is_trusted = is_trusted and not self._guard.is_public(host.name)
            url = _parse(location, url)
        raise UnreadableError(f"over the limit of {MAX_REDIRECTS} redirects")

    async def _exchange(
        self, host: Host, url: httpx.URL, may_be_private: bool, order: Order
    ) -> str | None:
        """Saves the file, or returns where the host says that it is."""
        async with asyncio.timeout(GRACE) as deadline:
            try:
                addresses = self._guard.check(host.name, await host.resolve(), may_be_private)
                response = await host.get(url, _headers(url), addresses)
            except aiohttp.ClientConnectionError:
                host.silences += 1
                host.pause(BACKOFF)  # or a moment's restart would use up its silences
                raise
            host.silences = 0
            async with response:
                if (status := response.status) >= 500 or status in (408, 429):
                    asked = seconds_in(response.headers.get("Retry-After"))
                    host.pause(asked or (BACKOFF if status == 429 else 0))
                    raise _PassingError(f"HTTP {status}")
                if status in REDIRECTS and "Location" in response.headers:
                    sent = response.headers["Location"].encode(errors="surrogateescape")
                    return quote(sent, safe=string.punctuation)  # its bytes may be GBK
                if status not in (200, 203):
                    raise UnreadableError(f"HTTP {status}")
                await _save(response, order, deadline)
        return None


def _parse(reference: str, redirected_from: httpx.URL | None = None) -> httpx.URL:
    """httpx keeps a URL's escapes as they are. Its requests cost several times aiohttp's."""
    try:
        url = redirected_from.join(reference) if redirected_from else httpx.URL(reference)
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 1 << 16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    what = "it redirects to something that" if redirected_from else "it"
    raise UnreadableError(f"{what} is not a valid http(s) URL")


def _headers(url: httpx.URL) -> dict[str, str]:
    headers = {"User-Agent": USER_AGENT, "Accept": "*/*", "Accept-Encoding": "gzip"}
    if url.userinfo:
        login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
    return headers


async def _save(response: aiohttp.ClientResponse, order: Order, deadline: asyncio.Timeout) -> None:
    check_size(response.content_length or 0, order.max_bytes)
    with order.file.open("wb") as file:
        async for chunk in response.content.iter_any():
            check_size(file.tell() + len(chunk), order.max_bytes)
            file.write(chunk)
            deadline.reschedule((deadline.when() or 0) + len(chunk) / BYTES_PER_SECOND)
    if "gzip" in response.headers.get("Content-Encoding", "").lower():
        await asyncio.to_thread(_unpack, order)


def _unpack(order: Order) -> None:
    with gzip.open(order.file) as packed:
        order.file.unlink()
        with order.file.open("wb") as file:
            for chunk in iter(partial(packed.read, 1 << 20), b""):
                check_size(file.tell() + len(chunk), order.max_bytes)
                file.write(chunk)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except aiohttp.ServerTimeoutError:
        raise _PassingError(f"no answer within {MAX_SILENCE:.0f} s") from None
    except TimeoutError:
        raise UnreadableError(
            f"over the time limit of {GRACE:.0f} s and 1 s for every {BYTES_PER_SECOND:,} bytes"
        ) from None
    except aiohttp.ClientConnectorCertificateError:
        raise UnreadableError(BAD_CERTIFICATE) from None
    except (aiohttp.ClientError, HttpProcessingError, ssl.SSLError, *GZIP_ERRORS) as error:
        raise _PassingError(f"the download failed ({str(error) or type(error).__name__})") from None
