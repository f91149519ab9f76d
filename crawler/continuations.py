"""A long post that its site has cut into pages: 42.html, 42_2.html, 42_3.html."""

import re
from collections.abc import Sequence
from dataclasses import replace

from crawler.extraction import Article
from crawler.page import Page
from crawler.paging import is_pager_label

NUMBER = re.compile(r"(?:[_-](\d\d?)(?=\.\w{2,5}$)|[?&]page=(\d\d?)$)")
MAX_PAGES = 50


def later_pages(page: Page) -> list[str]:
    """In order. A pager may show only the nearest few."""
    numbered = {
        number: link
        for link, label in page.links.items()
        if is_pager_label(label)
        for first, number in [_split(link)]
        if first in (page.url, _split(page.url)[0]) and 1 < number <= MAX_PAGES
    }
    return [numbered[number] for number in sorted(numbered)]


def is_later_page(page: Page) -> bool:
    first, number = _split(page.url)
    return number > 1 and is_pager_label(page.links.get(first, ""))


def joined(first: Article, later: Sequence[Article]) -> Article:
    """Where only the comments are paged, each page repeats the post."""
    parts = [first, *later]
    return replace(
        first,
        text="\n".join(dict.fromkeys(part.text for part in parts if part.text)),
        pictures=tuple(dict.fromkeys(picture for part in parts for picture in part.pictures)),
        pdfs=tuple(dict.fromkeys(pdf for part in parts for pdf in part.pdfs)),
    )


def _split(url: str) -> tuple[str, int]:
    """The URL of the first page, and the number of this one."""
    found = NUMBER.search(url)
    return (NUMBER.sub("", url), int(found[1] or found[2])) if found else (url, 1)
