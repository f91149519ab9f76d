"""One host: how hard it is asked, and the connections to it."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.request import getproxies, proxy_bypass

import httpx

from corpus.addresses import addresses_of, is_loopback
from corpus.errors import InputError, UnreadableError

AT_ONCE_PER_HOST = 4
MAX_PAUSE = 120.0
MAX_SILENCES = 24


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
        self._transport: httpx.AsyncHTTPTransport | None = None

    def pause(self, seconds: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + seconds)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Connections are kept for as long as a download is waiting for one."""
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
            if not self._users and self._transport:
                transport, self._transport = self._transport, None
                await transport.aclose()

    async def resolve(self) -> list[str]:
        try:
            return list(dict.fromkeys(await asyncio.to_thread(addresses_of, self.name)))
        except (OSError, ValueError):
            if self._proxy:  # on some networks only the proxy can look up outside names
                return []
            raise httpx.ConnectError(f"the host {self.name} was not found") from None

    async def send(self, request: httpx.Request, addresses: list[str]) -> httpx.Response:
        """To the very addresses that were checked, since a name can answer twice and differently.

        The pool is this host's alone: it cannot tell apart two names that share an address.
        """
        self._transport = self._transport or httpx.AsyncHTTPTransport(self._tls, proxy=self._proxy)
        if self._proxy:
            return await self._transport.handle_async_request(request)
        request.extensions["sni_hostname"] = self.name
        for address in addresses:
            request.url = request.url.copy_with(host=address)
            try:
                return await self._transport.handle_async_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                failure = error
        raise failure


def _proxy_for(url: httpx.URL) -> httpx.URL | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_loopback(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    with suppress(httpx.InvalidURL):
        address = httpx.URL(proxy if "://" in proxy else f"http://{proxy}")
        if address.scheme in ("http", "https"):
            return address
    raise InputError("the proxy cannot be used; set http_proxy and https_proxy to http(s) URLs")
