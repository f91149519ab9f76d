"""Where the pictures and PDFs that a page shows are really kept."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qs, urlsplit

from lxml import etree

from corpus.media import SUFFIXES
from crawler.page import Picture
from crawler.urls import Base, suffix_of

INLINE = "data:"
FULL_SIZE = ("orisrc", "original-src", "zoomfile", "data-zoom-src", "data-large", "data-full")
# Lazy loaders keep a placeholder in `src`, so it comes last.
SHOWN = (
    *("data-original", "data-src", "data-lazy-src", "data-lazy", "data-echo", "data-actualsrc"),
    *("data-url", "lay-src", "real_src", "file", "src"),
)
SOURCE_SETS = ("data-srcset", "data-lazy-srcset", "srcset")
CANDIDATE = re.compile(r"([^\s,](?:\S*[^\s,])?)(?:\s+(\d+(?:\.\d+)?)[wx])?")

PDF_TAGS = frozenset({"div", "span", "img", "iframe", "embed", "object"})
PDF_CALL = re.compile(r"""pdf[\w.]{0,20}\(\s*["']([^"']+\.pdf[^"']*)""", re.IGNORECASE)


def picture_addresses(image: etree._Element, base: Base, linked: str | None) -> Picture:
    """`linked` is where a link around the image leads."""

    def first(names: tuple[str, ...]) -> str:
        return next(filter(None, (image.get(name, "").strip() for name in names)), "")

    shown, source_set = first(SHOWN), first(SOURCE_SETS)
    is_placeholder = not shown or shown.startswith(INLINE)
    if not source_set:
        sources = (tag for frame in image.iterancestors("picture") for tag in frame.iter("source"))
        source_set = next((tag.get("srcset", "") for tag in sources), "")
    is_lightbox = linked and suffix_of(linked) in SUFFIXES
    references = [
        first(FULL_SIZE),
        linked if is_lightbox else "",
        _largest(source_set, is_placeholder),
        shown,
    ]
    found = [
        reference if reference.startswith(INLINE) else base.resolve(reference)
        for reference in references
        if reference
    ]
    addresses = list(dict.fromkeys(filter(None, found)))
    # An inline image that merely holds a place is the same all over the site.
    stands_in = len(addresses) > 1 and addresses[-1].startswith(INLINE) and len(shown) < 1000
    return tuple(addresses[:-1] if stands_in else addresses)


def _largest(source_set: str, takes_unsized: bool) -> str:
    """Some lazy loaders put their placeholder here, with no size."""
    candidates = CANDIDATE.findall(source_set) if 0 < len(source_set) < 10_000 else []
    usable = [
        (float(size or 1), url)
        for url, size in candidates
        if (size or takes_unsized) and not url.startswith(INLINE)
    ]
    return max(usable, default=(0, ""))[1]


def embedded_pdf(element: etree._Element, base: Base) -> str | None:
    if reference := element.get("pdfsrc"):
        return base.resolve(reference)
    if element.tag not in ("iframe", "embed", "object"):
        return None
    reference = element.get("src") or element.get("data")
    if not (url := reference and base.resolve(reference)):
        return None
    if suffix_of(url) == ".pdf" or element.get("type") == "application/pdf":
        return url
    viewed = (Base(url).resolve(value) for value in _query_values(url) if ".pdf" in value.lower())
    return next(viewed, None)


def _query_values(url: str) -> Iterator[str]:
    for values in parse_qs(urlsplit(url).query).values():
        yield from values


def lift_fallback_images(root: etree._Element) -> None:
    """A lazy loader may name its image only for browsers without scripts."""
    for fallback in list(root.iter("noscript")):
        for image in list(fallback.iter("img")):
            image.tail = None
            fallback.addprevious(image)


def mark_scripted_pdfs(root: etree._Element) -> None:
    """A script that writes a PDF viewer into the page becomes the element that it would write."""
    for script in list(root.iter("script")):
        if script.text and (call := PDF_CALL.search(script.text)):
            script.clear(keep_tail=True)
            script.tag = "embed"
            script.set("pdfsrc", "".join(filter(str.isprintable, call[1])))
