"""Fetch a post's images, from its own site or from a public image host."""

import asyncio
from dataclasses import dataclass, field

from w3lib.url import parse_data_uri

from corpus.addresses import is_public
from corpus.batches import BatchWriter
from corpus.digests import sha256
from corpus.errors import UnreadableError
from corpus.media import measure
from corpus.records import Media, url_id
from crawler.extraction import is_picture
from crawler.fetcher import DisallowedError, Fetcher, FetchError, OutageError
from crawler.urls import Scope, host_of

INLINE = "data:"


@dataclass
class Gallery:
    """One post's images."""

    media: list[Media] = field(default_factory=list)
    data: dict[str, bytes] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)


class ImageFetcher:
    def __init__(self, fetcher: Fetcher, scope: Scope, writer: BatchWriter) -> None:
        self._fetcher = fetcher
        self._scope = scope
        self._writer = writer

    async def gallery(self, page_url: str, addresses: tuple[str, ...]) -> Gallery:
        gallery = Gallery()
        for address in addresses:
            if self._scope.excludes(address) or _is_drawing(address):
                continue
            url = INLINE if address.startswith(INLINE) else address
            try:
                data = await self._read(address, page_url)
                size = measure(data)
            except (FetchError, UnreadableError) as error:
                # The page still shows the image, so a copy from an earlier crawl still stands.
                stored = (
                    None if url == INLINE else self._writer.stored_medium(url_id(page_url), url)
                )
                if stored is None:
                    gallery.failures.append(f"{page_url}: image {url}: {error}")
                    continue
                data, size = stored, measure(stored)
            if is_picture(*size) and (checksum := sha256(data)) not in gallery.data:
                gallery.media.append(Media(checksum, url))
                gallery.data[checksum] = data
        return gallery

    async def _read(self, address: str, page_url: str) -> bytes:
        if address.startswith(INLINE):
            try:
                return parse_data_uri(address).data
            except ValueError as error:
                raise UnreadableError(str(error)) from None
        if not await self._permit(address):
            raise DisallowedError("its host is out of bounds")
        return (await self._fetcher.get(address, self._permit, referer=page_url)).body

    async def _permit(self, url: str) -> bool:
        if self._scope.is_on_site(url):
            return True
        if self._scope.is_loopback:
            return False
        try:
            return await asyncio.to_thread(is_public, host_of(url))
        except OSError as error:
            raise OutageError(f"{host_of(url)} cannot be looked up ({error})") from None


def _is_drawing(address: str) -> bool:
    return address.startswith("data:image/svg") or address.partition("?")[0].endswith(".svg")
