"""Sitemaps, sitemap indexes, and RSS and Atom feeds: a site's own lists of its pages."""

import gzip
import io
import zlib
from codecs import BOM_UTF8
from contextlib import suppress

from lxml import etree

from crawler.failures import FetchError, LimitError
from crawler.limits import MAX_SITEMAP_BYTES
from crawler.page import Page
from crawler.urls import Base

GZIP = b"\x1f\x8b"


def parse_map(url: str, data: bytes) -> Page:
    base = Base(url)
    links: dict[str, str] = {}
    maps: list[str] = []
    data = _unpacked(data).removeprefix(BOM_UTF8).lstrip()
    if data.startswith(b"http"):  # a sitemap may be a URL a line
        links = dict.fromkeys(
            filter(None, map(base.resolve, data.decode(errors="replace").split())), ""
        )
    entries = etree.iterparse(
        io.BytesIO(data),
        tag=("{*}url", "{*}sitemap", "{*}item", "{*}entry"),
        recover=True,
        resolve_entities=False,
    )
    with suppress(etree.XMLSyntaxError):  # what came before the fault still counts
        for _, entry in entries:
            if address := next(filter(None, map(base.resolve, _addresses(entry))), None):
                if str(entry.tag).endswith("sitemap"):
                    maps.append(address)
                else:
                    links[address] = ""
            entry.clear()
    if not (links or maps):
        raise FetchError("not an HTML page, a sitemap or a feed")
    return Page(url, links, maps=maps, is_signpost=True)


def _addresses(entry: etree._Element) -> list[str]:
    own = (tag for tag in entry.iterchildren("{*}loc", "{*}link"))
    chosen = (tag for tag in own if tag.get("rel", "alternate") == "alternate")
    found = [(tag.text, tag.get("href")) for tag in chosen]
    # A sitemap's `href` is a translation; a feed has only that.
    return [*filter(None, (text for text, _ in found)), *filter(None, (href for _, href in found))]


def _unpacked(data: bytes) -> bytes:
    if data.startswith(GZIP):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_SITEMAP_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise FetchError(f"the file is damaged ({error})") from None
    if len(data) > MAX_SITEMAP_BYTES:
        raise LimitError(f"the sitemap is over the limit of {MAX_SITEMAP_BYTES >> 20} MB")
    return data
