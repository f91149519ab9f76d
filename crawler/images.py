"""Fetch a post's images, from its own site or from a public image host."""

import asyncio
from dataclasses import dataclass, field

from w3lib.url import parse_data_uri

from corpus.addresses import is_public
from corpus.batches import BatchWriter
from corpus.digests import sha256
from corpus.errors import UnreadableError
from corpus.ledger import Entry, Validator
from corpus.marks import Marks
from corpus.media import measure
from corpus.records import Media, Post, url_id
from crawler.extraction import is_picture
from crawler.failures import DisallowedError, FetchError, OutageError
from crawler.fetcher import NOT_MODIFIED, Errand, Fetcher, validator_of
from crawler.urls import Scope, host_of

INLINE = "data:"


@dataclass
class Gallery:
    """One post's images."""

    media: list[Media] = field(default_factory=list)
    data: dict[str, bytes] = field(default_factory=dict)
    validators: dict[str, Validator] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    is_worth_retrying: bool = False


class ImageFetcher:
    def __init__(
        self, fetcher: Fetcher, scope: Scope, writer: BatchWriter, forgotten: Marks
    ) -> None:
        self._fetcher = fetcher
        self._scope = scope
        self._writer = writer
        self._forgotten = forgotten

    async def gallery(
        self, page_url: str, addresses: tuple[str, ...], old: Post | None, entry: Entry
    ) -> Gallery:
        """`old` is the post as it is stored."""
        gallery = Gallery()
        stored = {item.url: item.sha256 for item in old.media if item.url != INLINE} if old else {}
        for address in filter(self._is_wanted, addresses):
            url = INLINE if address.startswith(INLINE) else address
            known = entry.image_validators.get(url_id(url), {}) if url in stored else {}
            try:
                data, validator = await self._read(address, page_url, known)
                if data is not None and not is_picture(*measure(data)):
                    continue
            except (FetchError, UnreadableError) as error:
                if url not in stored:
                    gallery.failures.append(f"{page_url}: image {url}: {error}")
                    gallery.is_worth_retrying |= isinstance(error, OutageError)
                    continue
                # The page still shows the image, so the copy from an earlier crawl still stands.
                data, validator = None, known
            if data is None:
                assert old
                data = self._writer.stored_media(old.id, [stored[url]])[stored[url]]
            if (checksum := sha256(data)) not in gallery.data:
                gallery.media.append(Media(checksum, url))
                gallery.data[checksum] = data
                gallery.validators |= {url_id(url): validator} if validator else {}
        return gallery

    def _is_wanted(self, address: str) -> bool:
        is_barred = self._scope.excludes(address) or self._forgotten.names_url(address)
        return not (is_barred or _is_drawing(address))

    async def _read(
        self, address: str, page_url: str, validator: Validator
    ) -> tuple[bytes | None, Validator]:
        """No bytes if the image is unchanged."""
        if address.startswith(INLINE):
            try:
                return parse_data_uri(address).data, {}
            except ValueError as error:
                raise UnreadableError(str(error)) from None
        if not await self._permit(address):
            raise DisallowedError("its host is out of bounds")
        response = await self._fetcher.get(
            Errand(address, self._permit, page=page_url, referer=page_url, validator=validator)
        )
        if response.status == NOT_MODIFIED:
            return None, validator
        return response.body, validator_of(response)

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
