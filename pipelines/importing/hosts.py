"""One host: how hard it is asked, and the connections to it."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
import yarl

from corpus.addresses import addresses_of, is_loopback
from corpus.errors import InputError, UnreadableError

AT_ONCE_PER_HOST = 4
MAX_PAUSE = 120.0
MAX_SILENCE = 30.0
MAX_SILENCES = 24
MAX_HEADER = 1 << 16


class Host:
    """One scheme, name and port, for the length of an import."""

    def __init__(self, url: httpx.URL, delay: float, tls: ssl.SSLContext) -> None:
        self.name = url.raw_host.decode()
        self.silences = 0
        """Attempts in a row that got no answer."""
        self._proxy = _proxy_for(url)
        self._delay = delay
        self._tls = tls
        self._slots = asyncio.Semaphore(1 if delay else AT_ONCE_PER_HOST)
        self._not_before = 0.0
        self._users = 0
        self._session: aiohttp.ClientSession | None = None
        self._addresses: list[str] = []

    def pause(self, seconds: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + seconds)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Its addresses and connections are kept for as long as a download is waiting."""
        self._users += 1
        try:
            async with self._slots:
                if self.silences >= MAX_SILENCES:
                    raise UnreadableError(f"{self.name} has stopped answering")
                while (wait := self._not_before - time.monotonic()) > 0:
                    if wait > MAX_PAUSE + self._delay:
                        raise UnreadableError(f"{self.name} asks for a pause of {wait:.0f} s")
                    await asyncio.sleep(wait)
                self.pause(self._delay)
                yield
        finally:
            self._users -= 1
            if not self._users:
                session, self._session, self._addresses = self._session, None, []
                if session:
                    await session.close()

    async def resolve(self) -> list[str]:
        """It is looked up again after a silence, since it may have moved."""
        if self._addresses and not self.silences:
            return self._addresses
        try:
            found = await asyncio.to_thread(addresses_of, self.name)
        except (OSError, ValueError):
            if self._proxy:  # on some networks only the proxy can look up outside names
                return []
            raise aiohttp.ClientConnectionError(f"the host {self.name} was not found") from None
        self._addresses = list(dict.fromkeys(found))
        return self._addresses

    async def get(
        self, url: httpx.URL, headers: dict[str, str], addresses: list[str]
    ) -> aiohttp.ClientResponse:
        """From the very addresses that were checked, since a name can answer twice and differently.

        The pool is this host's alone: it cannot tell apart two names that share an address.
        """
        self._session = self._session or self._new_session()
        netloc = url.netloc.decode()
        # yarl's own quoting would undo some escapes, and with them a signature.
        target = yarl.URL(f"{url.scheme}://{netloc}{url.raw_path.decode()}", encoded=True)
        get = partial(self._session.get, headers=headers | {"Host": netloc}, allow_redirects=False)
        if self._proxy:
            return await get(target, proxy=self._proxy)
        for address in addresses:
            try:
                return await get(target.with_host(address), server_hostname=self.name)
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                failure = error
        raise failure

    def _new_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, resolver=aiohttp.ThreadedResolver()),
            timeout=aiohttp.ClientTimeout(sock_connect=MAX_SILENCE, sock_read=MAX_SILENCE),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_line_size=MAX_HEADER,
            max_field_size=MAX_HEADER,
        )


def _proxy_for(url: httpx.URL) -> yarl.URL | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_loopback(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    with suppress(ValueError):
        address = yarl.URL(proxy if "://" in proxy else f"http://{proxy}")
        if address.scheme in ("http", "https") and address.host:
            return address
    raise InputError("the proxy cannot be used; set http_proxy and https_proxy to http(s) URLs")
