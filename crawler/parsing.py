"""From HTML to a Page."""

import re
from collections.abc import Iterator, Sequence

from lxml import etree

from corpus.dates import find_date
from crawler.byline import author_in
from crawler.embeds import lift_fallback_images, mark_scripted_pdfs
from crawler.failures import LimitError
from crawler.flattening import Flattener, text_of
from crawler.limits import MAX_TAGS
from crawler.links import find_forwards, find_links, find_maps
from crawler.page import Page, Selected, tidy
from crawler.profile import Profile, Profiles, compiled
from crawler.urls import Base

UNSEEN_TAGS = ("script", "style", "template", "svg", "select", "textarea", "button", "noscript")
STRAY_ENDS = re.compile(rb"</(?i:html|body)\s*>")
LINKED_DATA_DATE = re.compile(r'"datePublished"\s*:\s*"([^"]+)')
SIGNPOST_LINKS = 4
IN_COMMENT = etree.XPath("ancestor::*[contains(@class, 'comment') or contains(@id, 'comment')]")
OWN_TIMES = 3  # more are a list's
MARKED_AUTHORS = compiled(
    "[rel=author], [itemprop=author], article .author, article .post-author, article .vcard .fn"
)
# Posts pasted from word processors nest deeper than the parser allows by default.
PARSER = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)


def parse_page(
    url: str, html: str, encoding: str = "utf-8", profiles: Profiles | None = None
) -> Page:
    root = _parse(html)
    profile = profiles.recognise(url, html) if profiles else None
    declared_base = next((tag.get("href", "") for tag in root.iter("base")), "")
    base = Base(Base(url, encoding).resolve(declared_base) or url, encoding)
    meta = _read_meta(root, html)
    forwards = find_forwards(root, base, meta.get("refresh", ""))
    links = dict.fromkeys(forwards, "") | find_links(root, base)
    mark_scripted_pdfs(root)
    lift_fallback_images(root)
    etree.strip_elements(root, *UNSEEN_TAGS, with_tail=False)
    if profile:
        links = profile.revise_links(url, html, links)
        for element in list(_select(root, profile.drop)):
            element.clear(keep_tail=True)
    body = next(_select(root, profile.body), None) if profile else None
    flat = Flattener(url, base, root, body)
    blocks = flat.blocks
    return Page(
        url=url,
        links=links,
        title=tidy(root.findtext(".//title") or ""),
        meta=meta,
        blocks=blocks,
        boxes=flat.boxes,
        anchors=flat.anchors,
        maps=find_maps(root, base, links),
        is_signpost=bool(forwards) and len(links) <= SIGNPOST_LINKS,
        asks_password=any(tag.get("type", "").lower() == "password" for tag in root.iter("input")),
        profile=profile,
        selected=_read_fields(root, profile, flat.body or None) if profile else Selected(),
    )


def _parse(html: str) -> etree._Element:
    if html.count("<") > MAX_TAGS:
        raise LimitError(f"the page is over the limit of {MAX_TAGS:,} tags")
    # Browsers show what follows a stray closing tag; the parser would drop it.
    markup = STRAY_ENDS.sub(b"", html.encode(errors="replace"))
    try:
        root = etree.fromstring(markup, PARSER) if markup.strip() else None
    except etree.XMLSyntaxError as error:
        raise LimitError(f"the parser gives up on it ({error})") from None
    return etree.Element("html") if root is None else root


def _read_meta(root: etree._Element, html: str) -> dict[str, str]:
    meta = {"datepublished": found[1]} if (found := LINKED_DATA_DATE.search(html)) else {}
    if 0 < len(times := list(root.iter("time"))) <= OWN_TIMES:
        meta["time"] = times[0].get("datetime", "")
    if "author" in html:
        names = (author_in(text_of(tag)) for tag in MARKED_AUTHORS(root) if not IN_COMMENT(tag))
        meta["byline"] = next(filter(None, names), "")
    for tag in root.iter("meta"):
        names = (tag.get(key) for key in ("property", "name", "http-equiv", "itemprop"))
        if content := tidy(tag.get("content", "")):
            meta[next(filter(None, names), "").lower()] = content
    return meta


def _read_fields(root: etree._Element, profile: Profile, body: range | None) -> Selected:
    def texts(selectors: Sequence[str]) -> Iterator[str]:
        return filter(None, map(text_of, _select(root, selectors)))

    return Selected(
        title=next(texts(profile.title), None),
        author=next(filter(None, map(author_in, texts(profile.author))), None),
        published=next(filter(None, map(find_date, texts(profile.published))), None),
        body=body,
    )


def _select(root: etree._Element, selectors: Sequence[str]) -> Iterator[etree._Element]:
    for selector in selectors:
        yield from compiled(selector)(root)
