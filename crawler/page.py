"""Flatten an HTML page into a run of blocks: lines of text, and pictures."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import urljoin

from lxml import etree
from lxml.html import defs

from crawler.urls import is_file, resolve

BOX_TAGS = (defs.block_tags - {"del", "ins"}) | {
    *("article", "aside", "body", "details", "figcaption", "figure", "footer", "header"),
    *("main", "marquee", "nav", "section", "summary"),
}
UNSEEN_TAGS = ("script", "style", "template", "svg", "select", "textarea", "button", "noscript")
HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
REFRESH = re.compile(r"url\s*=\s*['\"]?([^'\"]+)", re.IGNORECASE)
INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff\x00"))
IMAGE_ATTRIBUTES = ("data-original", "data-src", "data-lazy-src", "src")
# Posts pasted from word processors nest deeper than the parser allows by default.
PARSER = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)


@dataclass(eq=False, slots=True)
class Box:
    """A block-level element, and the stretch of the page's blocks that it holds."""

    tag: str
    names: str
    """Its classes and id."""
    place: str
    """Its path from the body, which is alike on pages that share a layout."""
    parent: "Box | None"
    start: int
    end: int = 0
    children: "list[Box]" = field(default_factory=list)

    def holds(self, position: int | None) -> bool:
        return position is not None and self.start <= position < self.end


@dataclass(frozen=True, slots=True)
class Block:
    box: Box
    text: str = ""
    image: str | None = None
    link_share: float = 0
    """How much of it links to other pages."""


@dataclass(frozen=True)
class Page:
    url: str
    title: str
    meta: dict[str, str]
    blocks: list[Block]
    boxes: list[Box]
    """Outermost first."""
    links: dict[str, str]
    """Each with the text of its shortest anchor."""


def parse_page(url: str, html: str, encoding: str = "utf-8") -> Page:
    # Browsers show what follows a stray closing tag; the parser would drop it.
    markup = re.sub(r"</(html|body)\s*>", "", html, flags=re.IGNORECASE).encode(errors="replace")
    root = etree.fromstring(markup, PARSER) if markup.strip() else None
    root = etree.Element("html") if root is None else root
    etree.strip_elements(root, *UNSEEN_TAGS, with_tail=False)
    meta = {
        (tag.get("property") or tag.get("name") or tag.get("http-equiv") or "").lower(): content
        for tag in root.iter("meta")
        if (content := _tidy(tag.get("content", "")))
    }
    declared_base = next((tag.get("href", "") for tag in root.iter("base")), "")
    flattener = _Flattener(url, resolve(declared_base, url, encoding) or url, encoding)
    references = [
        (reference, _tidy("".join(map(str, tag.itertext()))))
        for tag in root.iter("a", "area", "frame", "iframe")
        if (reference := tag.get("href") or tag.get("src"))
    ]
    references += [(reference, "") for reference in REFRESH.findall(meta.get("refresh", ""))]
    links: dict[str, str] = {}
    for reference, label in references:
        if link := flattener.resolve(reference):
            links[link] = min(links.get(link) or label, label or links.get(link, ""), key=len)
    flattener.walk(root)
    title = _tidy(root.findtext(".//title") or "")
    return Page(url, title, meta, flattener.blocks, flattener.boxes, links)


class _Flattener:
    def __init__(self, url: str, base: str, encoding: str) -> None:
        self._url, self._base, self._encoding = url, base, encoding
        self._box = Box("html", "", "", None, 0)
        self.boxes = [self._box]
        self.blocks: list[Block] = []
        self._line: list[str] = []
        self._linked = 0
        self._link: etree._Element | None = None

    def resolve(self, reference: str) -> str | None:
        if reference.startswith(("/", "http:", "https:")):  # menus repeat these on every page
            return _resolve_cached(reference, urljoin(self._base, "/"), self._encoding)
        return resolve(reference, self._base, self._encoding)

    def walk(self, root: etree._Element) -> None:
        walker = etree.iterwalk(root, events=("start", "end"))
        skipped = None
        for event, element in walker:
            if event == "end":
                if element is not skipped:
                    self._close(element)
                self._write(element.tail)
            elif _is_hidden(element):
                skipped = element
                walker.skip_subtree()
            else:
                self._open(element)
                self._write(element.text)
        self._end_line()
        self.boxes[0].end = len(self.blocks)

    def _open(self, element: etree._Element) -> None:
        tag = str(element.tag)
        if tag in BOX_TAGS:
            self._end_line()
            names = f"{element.get('class', '')} {element.get('id', '')}".strip().lower()
            kind = "" if tag == "body" else re.sub(r"\d+", "", names.partition(" ")[0])
            box = Box(tag, names, f"{self._box.place}/{tag}.{kind}", self._box, len(self.blocks))
            self._box.children.append(box)
            self.boxes.append(box)
            self._box = box
        elif tag == "br":
            self._end_line()
        elif tag == "a" and self._link is None and self._leads_away(element):
            self._link = element
        elif tag == "img" and (address := self._image_address(element)):
            self._end_line()
            self.blocks.append(Block(self._box, image=address, link_share=self._link is not None))

    def _close(self, element: etree._Element) -> None:
        if element is self._link:
            self._link = None
        elif element.tag in BOX_TAGS:
            self._end_line()
            self._box.end = len(self.blocks)
            self._box = self._box.parent or self._box

    def _write(self, text: str | None) -> None:
        if text:
            self._line.append(text)
            self._linked += len(_tidy(text)) if self._link is not None else 0

    def _end_line(self) -> None:
        if self._line and (text := _tidy("".join(self._line))):
            self.blocks.append(Block(self._box, text, link_share=self._linked / len(text)))
        self._line, self._linked = [], 0

    def _leads_away(self, anchor: etree._Element) -> bool:
        reference = anchor.get("href")
        if reference is None or reference.startswith("mailto:"):
            return False
        target = self.resolve(reference)
        if target == self._url:
            return reference.startswith("#")
        return target is None or not is_file(target)

    def _image_address(self, image: etree._Element) -> str | None:
        reference = next(
            filter(None, (image.get(name, "").strip() for name in IMAGE_ATTRIBUTES)), ""
        )
        if not reference or reference.startswith("data:"):
            return reference or None
        return self.resolve(reference)


_resolve_cached = lru_cache(maxsize=1 << 14)(resolve)


def _is_hidden(element: etree._Element) -> bool:
    style = element.get("style")
    return element.tag in ("head", "title") or bool(style and HIDDEN.search(style))


def _tidy(text: str) -> str:
    return " ".join(text.translate(INVISIBLE_CHARACTERS).split())
