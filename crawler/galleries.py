"""Fetch a post's pictures and PDFs, from its own site or from a public host."""

import asyncio
from dataclasses import dataclass, field

from w3lib.url import parse_data_uri

from corpus.batches import BatchWriter
from corpus.copies import without_smaller_copies
from corpus.digests import sha256
from corpus.errors import UnreadableError
from corpus.ledger import Entry, Validator
from corpus.marks import Marks
from corpus.media import MAX_BYTES, measure
from corpus.records import Media, Post, url_id
from crawler.downloader import Wanted
from crawler.embeds import INLINE
from crawler.extraction import Article, is_picture
from crawler.failures import DisallowedError, FetchError, LimitError, OutageError
from crawler.fetcher import NOT_MODIFIED, Errand, Fetcher, validator_of
from crawler.limits import MAX_PDFS, MAX_POST_BYTES, MAX_POST_IMAGES
from crawler.page import Picture
from crawler.pdf import read_pdf
from crawler.scope import Scope
from crawler.urls import suffix_of

FILE = Wanted(MAX_BYTES)


@dataclass
class Gallery:
    """What has been fetched for one post."""

    page_url: str
    stored: dict[str, bytes]
    """What earlier crawls got, by URL."""
    old_validators: dict[str, Validator]
    media: list[Media] = field(default_factory=list)
    data: dict[str, bytes] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    """Of its PDFs."""
    validators: dict[str, Validator] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    is_worth_rereading: bool = False
    is_worth_retrying: bool = False

    def add(self, url: str, data: bytes, validator: Validator | None = None) -> None:
        if (checksum := sha256(data)) not in self.data:
            self.media.append(Media(checksum, url))
            self.data[checksum] = data
            self.validators |= {url_id(url): validator} if validator else {}

    def note(self, what: str, fault: Exception) -> None:
        self.failures.append(f"{self.page_url}: {what}: {fault}")
        self.is_worth_rereading |= not isinstance(fault, LimitError)
        self.is_worth_retrying |= isinstance(fault, OutageError)

    @property
    def is_full(self) -> bool:
        return sum(map(len, self.data.values())) >= MAX_POST_BYTES

    def drop_smaller_copies(self) -> None:
        by_checksum = {item.sha256: item for item in self.media}
        self.media = [by_checksum[checksum] for checksum in without_smaller_copies(self.data)]


class Collector:
    def __init__(
        self, fetcher: Fetcher, scope: Scope, writer: BatchWriter, forgotten: Marks
    ) -> None:
        self._fetcher = fetcher
        self._scope = scope
        self._writer = writer
        self._forgotten = forgotten

    async def collect(
        self, page_url: str, article: Article, old: Post | None, entry: Entry
    ) -> Gallery:
        """Raises FetchError where going on would lose part of the stored post."""
        gallery = Gallery(page_url, self._stored_media(old) if old else {}, entry.image_validators)
        pictures = [item for item in article.pictures if all(map(self._is_wanted, item))]
        for number, picture in enumerate(pictures):
            if number >= MAX_POST_IMAGES or gallery.is_full:
                most = f"a post may have {MAX_POST_IMAGES}, or {MAX_POST_BYTES >> 20} MB"
                gallery.note(f"its last {len(pictures) - number} image(s)", LimitError(most))
                break
            await self._add_picture(gallery, picture)
        if len(gallery.media) > 1:
            await asyncio.to_thread(gallery.drop_smaller_copies)
        for number, url in enumerate(filter(self._is_wanted, article.pdfs)):
            if number >= MAX_PDFS:
                gallery.note(f"PDF {url}", LimitError(f"a post may have {MAX_PDFS}"))
            else:
                await self._add_pdf(gallery, url)
        return gallery

    def _stored_media(self, old: Post) -> dict[str, bytes]:
        """Read at once, since another URL of the post may replace it while we wait."""
        data = self._writer.stored_media(old.id, {item.sha256 for item in old.media})
        return {item.url: data[item.sha256] for item in old.media if item.url != INLINE}

    async def _add_picture(self, gallery: Gallery, picture: Picture) -> None:
        """The largest that can be had. A page often names a full size that is not there."""
        for address in picture:
            url = INLINE if address.startswith(INLINE) else address
            stored = gallery.stored.get(url)
            known = gallery.old_validators.get(url_id(url), {}) if stored else {}
            try:
                data, validator = await self._read(address, gallery.page_url, known)
                if data is not None and not is_picture(*measure(data)):
                    continue
            except (FetchError, UnreadableError) as error:
                if not stored:
                    if address == picture[-1] or isinstance(error, OutageError):
                        gallery.note(f"image {url}", error)
                    continue
                # The page still shows the image, so the copy from an earlier crawl still stands.
                data, validator = None, known
            gallery.add(url, data or stored or b"", validator)
            return

    async def _add_pdf(self, gallery: Gallery, url: str) -> None:
        try:
            data, _ = await self._read(url, gallery.page_url, {})
            pdf = await read_pdf(data or b"")
        except (FetchError, UnreadableError) as error:
            if f"{url}#page=1" in gallery.stored:
                kind = OutageError if isinstance(error, OutageError) else FetchError
                raise kind(f"PDF {url}: {error}") from None
            gallery.note(f"PDF {url}", error)
            return
        gallery.lines += pdf.lines
        for number, picture in enumerate(pdf.pictures, 1):
            gallery.add(f"{url}#page={number}", picture)
        if pdf.left_out:
            gallery.note(f"PDF {url}", LimitError(pdf.left_out))

    def _is_wanted(self, address: str) -> bool:
        if address.startswith(INLINE):
            return not address.startswith("data:image/svg")
        is_barred = self._scope.excludes(address) or self._forgotten.names_url(address)
        return not (is_barred or suffix_of(address) == ".svg")

    async def _read(
        self, address: str, page_url: str, validator: Validator
    ) -> tuple[bytes | None, Validator]:
        """No bytes if the file is unchanged."""
        if address.startswith(INLINE):
            try:
                return parse_data_uri(address).data, {}
            except ValueError as error:
                raise UnreadableError(str(error)) from None
        permit = self._scope.may_serve_files
        if not await permit(address):
            raise DisallowedError(
                "it is out of bounds; sources.image_hosts can allow a private host"
            )
        response = await self._fetcher.get(
            Errand(address, permit, FILE, page_url, referer=page_url, validator=validator)
        )
        if response.status == NOT_MODIFIED:
            return None, validator
        return response.body, validator_of(response)
