"""A list's dated entries. Of those that lead to another site or a file, no more is known."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from corpus.dates import find_date
from crawler.byline import find_split_date
from crawler.page import Anchor, Box, Page, tidy
from crawler.roles import MAX_ENTRY_LENGTH, Roles

MIN_TITLE_LENGTH = 4
MAX_ENTRY_BLOCKS = 12
MONTH_AND_DAY = re.compile(r"(?<![\w./-])(0[1-9]|1[0-2])[-/月][0-3]\d日?(?![\w./-])")
_STAMP = r"[\[(（【]?\d{4}[-/.]\d\d?[-/.]\d\d?[\])）】]?"
TRIMMINGS = re.compile(rf"^[\s·•>»]*({_STAMP})?\s*|\s*{_STAMP}$")


class Listing(NamedTuple):
    url: str
    title: str
    published: date | None
    """None where the list gives no year."""
    box: Box


def find_listings(page: Page, roles: Roles) -> Iterator[Listing]:
    """Only dated entries count; undated ones are menus and links to friends."""
    places: Counter[tuple[Box | None, str]] = Counter()
    for number, anchor in enumerate(page.anchors):
        if anchor.at in roles.aside:
            continue
        places = places or Counter((box.parent, box.place) for box in page.boxes)
        shown, tooltip = _shown_title(page, anchor), tidy(anchor.tooltip)
        title = tooltip if is_cut_short(shown, tooltip) else shown
        nearby = page.anchors[max(0, number - MAX_ENTRY_BLOCKS) : number + MAX_ENTRY_BLOCKS]
        for box in _enclosing(page, anchor) if len(title) >= MIN_TITLE_LENGTH else ():
            rivals = (other for other in nearby if box.holds(other.at) and other.url != anchor.url)
            if any(len(other.label) >= len(anchor.label) for other in rivals):
                break
            text = " ".join(block.text for block in page.blocks[box.start : box.end])
            rest = text.replace(shown, " ", 1)
            published = _date(rest)
            if (published or MONTH_AND_DAY.search(rest)) and _is_item(box, places):
                yield Listing(anchor.url, title, published, box)
                break


def is_cut_short(title: str, whole: str) -> bool:
    start = title.rstrip(".…")
    return bool(start) and whole.startswith(start) and len(whole.rstrip(".…")) > len(start)


def _shown_title(page: Page, anchor: Anchor) -> str:
    """An anchor may hold the date and a summary too."""
    blocks = page.blocks[anchor.at : anchor.at + MAX_ENTRY_BLOCKS]
    lines = [block.text for block in blocks if block.text and block.text in anchor.label]
    worded = (line for line in lines if len(re.sub(r"[\W\d]", "", line)) >= MIN_TITLE_LENGTH)
    return TRIMMINGS.sub("", next(worded, anchor.label)[:MAX_ENTRY_LENGTH])


def _enclosing(page: Page, anchor: Anchor) -> Iterator[Box]:
    box: Box | None = anchor.box
    while box and box.end - box.start <= MAX_ENTRY_BLOCKS:
        if sum(len(block.text) for block in page.blocks[box.start : box.end]) > MAX_ENTRY_LENGTH:
            return
        yield box
        box = box.parent


def _is_item(box: Box, places: Counter[tuple[Box | None, str]]) -> bool:
    has_twin = places[box.parent, box.place] > 1
    return box.tag in ("li", "tr") or (has_twin and box.tag not in ("p", "td"))


def _date(text: str) -> date | None:
    """The entry's own stands alone; one that its summary speaks of does not."""
    words = sorted(text.split(), key=len)
    return find_split_date(text) or next(filter(None, map(find_date, [*words, text])), None)
