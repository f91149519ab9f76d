"""Lay a page's elements out as blocks, in the order in which a reader meets them."""

import re
from functools import lru_cache

from lxml import etree
from lxml.html import defs

from crawler.attachments import is_file
from crawler.embeds import PDF_TAGS, embedded_pdf, picture_addresses
from crawler.page import Anchor, Block, Box, tidy
from crawler.urls import Base

BOX_TAGS = (defs.block_tags - {"del", "ins"}) | {
    *("article", "aside", "body", "details", "figcaption", "figure", "footer", "header"),
    *("main", "marquee", "nav", "section", "summary"),
}
HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
MAX_PLACE_LENGTH = 600  # or deep nesting would cost its square


class Flattener:
    def __init__(
        self, url: str, base: Base, root: etree._Element, body: etree._Element | None
    ) -> None:
        self._url, self._base, self._body = url, base, body
        self._box = Box("html", "", "", None, 0)
        self._line: list[str] = []
        self._linked = 0
        self._link: etree._Element | None = None
        self._target: str | None = None
        self._around_body = set() if body is None else {body, *body.iterancestors()}
        self.boxes = [self._box]
        self.blocks: list[Block] = []
        self.anchors: list[Anchor] = []
        self.body = range(0)
        """The blocks of the element that a profile names."""
        self._walk(root)

    def _walk(self, root: etree._Element) -> None:
        walker = etree.iterwalk(root, events=("start", "end"))
        skipped = None
        for event, element in walker:
            if event == "end":
                if element is not skipped:
                    self._close(element)
                text = element.tail
            elif _is_hidden(element) and element not in self._around_body:
                skipped, text = element, None
                walker.skip_subtree()
            else:
                self._open(element)
                text = element.text
            if text:
                self._line.append(text)
                self._linked += len(tidy(text)) if self._link is not None else 0
        self._end_line()
        self.boxes[0].end = len(self.blocks)

    def _open(self, element: etree._Element) -> None:
        tag = str(element.tag)
        if tag in BOX_TAGS or element is self._body:
            self._end_line()
            names, step = _describe(tag, element.get("class", ""), element.get("id", ""))
            place = self._box.place + step * (len(self._box.place) < MAX_PLACE_LENGTH)
            box = Box(tag, names, place, self._box, len(self.blocks))
            self._box.children.append(box)
            self.boxes.append(box)
            self._box = box
        elif tag == "br":
            self._end_line()
        elif tag == "a" and self._link is None:
            self._open_anchor(element)
        elif tag == "img" and (picture := picture_addresses(element, self._base, self._target)):
            self._end_line()
            self.blocks.append(Block(self._box, picture=picture, link_share=self._link is not None))
        if tag in PDF_TAGS and (pdf := embedded_pdf(element, self._base)):
            self._end_line()
            self.blocks.append(Block(self._box, pdf=pdf))

    def _open_anchor(self, anchor: etree._Element) -> None:
        reference = anchor.get("href")
        if reference is None or reference.startswith("mailto:"):
            return
        self._target = target = self._base.resolve(reference)
        if target == self._url:
            self._link = anchor if reference.startswith("#") else None
            return
        if target:
            tooltip = anchor.get("title", "")
            self.anchors.append(
                Anchor(target, text_of(anchor), tooltip, self._box, len(self.blocks))
            )
        self._link = None if target and is_file(target) else anchor

    def _close(self, element: etree._Element) -> None:
        tag = element.tag
        if tag == "a":
            self._target = None
            self._link = None if element is self._link else self._link
        if tag in BOX_TAGS or element is self._body:
            self._end_line()
            self._box.end = len(self.blocks)
            if element is self._body:
                self.body = range(self._box.start, self._box.end)
            self._box = self._box.parent or self._box

    def _end_line(self) -> None:
        if self._line:
            if text := tidy("".join(self._line)):
                self.blocks.append(Block(self._box, text, link_share=self._linked / len(text)))
            self._line, self._linked = [], 0


def text_of(element: etree._Element) -> str:
    return tidy("".join(map(str, element.itertext())) if len(element) else element.text or "")


@lru_cache(maxsize=1 << 12)
def _describe(tag: str, classes: str, identifier: str) -> tuple[str, str]:
    """A box's names, and its step in the path of places."""
    names = f"{classes} {identifier}".strip().lower()
    kind = "" if tag == "body" else re.sub(r"\d+", "", names.partition(" ")[0])
    return names, f"/{tag}.{kind[:40]}"


def _is_hidden(element: etree._Element) -> bool:
    """Not the head: where there is no `<body>` tag, the parser leaves `<main>` in it."""
    style = element.get("style")
    return element.tag == "title" or bool(
        style and "none" in style.lower() and HIDDEN.search(style)
    )
