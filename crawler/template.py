"""What a site repeats from page to page, and so is not any one post's content."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from pydantic import field_serializer

from corpus.records import Document
from crawler.layout import Layout
from crawler.page import Block, Page

SAMPLE_PAGES = 200
MIN_PAGES = 4
# Such a line is the same line whoever it names.
CREDITS = re.compile(r"\W?((责任)?编辑|责编|(文章)?录入|初审|一审|审核人?)\s*[:：](?=[^。]{,60}$)")
MARKED_LENGTH = 2000


class Template(Document):
    furniture: frozenset[str] = frozenset()
    shared_titles: frozenset[str] = frozenset()
    """`<title>`s that name the site or a section and not the page."""
    layouts: tuple[Layout, ...] = ()
    pages: int = 0
    """How many the site then had."""
    is_final: bool = False
    """Otherwise it came from a small site, and is learned again when that has doubled."""

    def is_shared(self, title: str) -> bool:
        return _hashed(title) in self.shared_titles

    @field_serializer("furniture", "shared_titles")
    def _in_order(self, marks: frozenset[str]) -> list[str]:
        return sorted(marks)

    def is_furniture(self, block: Block) -> bool:
        return _mark(block) in self.furniture


def find_furniture(pages: Sequence[Page]) -> Template:
    """Furniture fills one place on most pages that have that place.

    The place matters: a post's picture is still its own when a sidebar shows it on every page.
    """
    pages_with_place: Counter[str] = Counter()
    pages_with_block: Counter[tuple[str, str]] = Counter()
    titles: Counter[str] = Counter()
    # One page under several URLs is no evidence of repetition.
    layouts = {frozenset((_place(b), _mark(b)) for b in page.blocks): page for page in pages}
    for blocks, page in layouts.items():
        pages_with_place.update({place for place, _ in blocks})
        pages_with_block.update(blocks)
        titles[_hashed(page.title)] += 1
    return Template(
        furniture=frozenset(
            mark
            for (place, mark), count in pages_with_block.items()
            if count >= max(MIN_PAGES, pages_with_place[place] / 2)
        ),
        shared_titles=frozenset(title for title, count in titles.items() if count >= MIN_PAGES),
        pages=len(pages),
    )


def _place(block: Block) -> str:
    return f"{block.box.place}/img" if block.embed else block.box.place


def _mark(block: Block) -> str:
    credit = CREDITS.match(block.text)
    content = credit[0] if credit else block.embed or block.text
    return _hashed(f"{_place(block)} {content[:MARKED_LENGTH]}")


@lru_cache(maxsize=1 << 12)
def _hashed(content: str) -> str:
    return hashlib.blake2b(content.encode(), digest_size=8).hexdigest()
