"""Every way in which a page leads to others, short of running its scripts."""

import re
from collections.abc import Iterable

from lxml import etree

from crawler.flattening import text_of
from crawler.urls import Base

REFRESH = re.compile(r"url\s*=\s*['\"]?([^'\"]+)", re.IGNORECASE)
NAVIGATION = re.compile(
    r"""(?:location(?:\.href)?\s*=|(?:location\.replace|window\.open)\()\s*"""
    r"""(["'])([^"']+)\1(?!\s*\+)"""
)
MAP_URL = re.compile(r"/(rss|atom|feed|sitemap)[\w-]*\.xml$", re.IGNORECASE)
MAP_TYPES = ("application/rss+xml", "application/atom+xml")
ADDRESS = re.compile(r"(https?:|\.*)/|[\w/-]*(\.[a-z]{3,5}$|\.[a-z]{3,5}\?|\?\w+=)")
SHORT_SCRIPT = 500
CLICKABLE = etree.XPath("//*[@onclick]")


def find_links(root: etree._Element, base: Base) -> dict[str, str]:
    """Each with the text of its shortest anchor."""
    references = [(tag.get("href", ""), tag) for tag in root.iter("a", "area")]
    references += [(f"javascript:{tag.get('onclick')}", tag) for tag in CLICKABLE(root)]
    options = (
        tag for menu in root.iter("select") if menu.get("onchange") for tag in menu.iter("option")
    )
    references += [(value, tag) for tag in options if ADDRESS.match(value := tag.get("value", ""))]
    links: dict[str, str] = {}
    for reference, tag in references:
        if reference.startswith("javascript:"):
            reference = found[2] if (found := NAVIGATION.search(reference)) else ""
        if reference and (link := base.resolve(reference)):
            label, known = text_of(tag), links.get(link)
            links[link] = min(known, label, key=len) if known and label else known or label
    return links


def find_forwards(root: etree._Element, base: Base, refresh: str) -> list[str]:
    """The pages that a browser would load unasked."""
    references = [tag.get("src", "") for tag in root.iter("frame", "iframe")]
    references += REFRESH.findall(refresh)
    scripts = (tag.text for tag in root.iter("script") if len(tag.text or "") < SHORT_SCRIPT)
    references += [found[2] for script in scripts for found in NAVIGATION.finditer(script or "")]
    return _resolved(references, base)


def find_maps(root: etree._Element, base: Base, links: Iterable[str]) -> list[str]:
    declared = [
        tag.get("href", "")
        for tag in root.iter("link")
        if tag.get("type") in MAP_TYPES or tag.get("rel") == "sitemap"
    ]
    linked = [link for link in links if link.endswith(".xml") and MAP_URL.search(link)]
    return _resolved(declared, base) + linked


def _resolved(references: Iterable[str], base: Base) -> list[str]:
    return list(filter(None, map(base.resolve, filter(None, references))))
