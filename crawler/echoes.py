"""End calendars, session loops and other endless URLs, by noticing that their pages repeat.

A page is an *echo* if it is a twin of an earlier one, or if many earlier ones are like it but for
dates and numbers. An echo's links are not followed. Real lists and posts differ in their words.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from corpus.dates import MONTHS
from corpus.digests import digest
from corpus.ledger import Entry
from crawler.page import Page

ALIKE_PAGES = 25
SHORT_LINE = 80
TAGGED_LINE = 200
PROSE = 200
TOKEN = re.compile(r"[\w-]*\d[\w-]*", re.ASCII)
TOKEN_LENGTH = 8
MOMENTS = re.compile(
    r"-?\d{1,6} ?[-/.年:] ?\d\d?( ?[-/.月:] ?\d\d?)?|\d{1,9} ?[年月日页]|"
    r"(星期|周)[一二三四五六日天]|"
    rf"[一二三四五六七八九十]{{1,2}}月|page\s*\d+|\b({'|'.join(MONTHS)}|(mon|tues|wednes|thurs|fri|satur|"
    r"sun)day)[a-z]*\b[\s\d,]*",
    re.IGNORECASE,
)
NOT_WORDS = re.compile(r"[\W\d_]+")


class Echoes:
    def __init__(self, entries: Mapping[str, Entry]) -> None:
        originals = [entry for entry in entries.values() if entry.look and not entry.is_echo]
        self._looks = Counter(entry.look for entry in originals)
        self._contents = {entry.content for entry in originals}

    def judge(self, page: Page, entry: Entry, has_new_links: bool) -> None:
        """A page that has once been an original stays one, whatever an outage makes it show."""
        if page.is_signpost or (entry.look and not entry.is_echo):
            return
        if not has_new_links and _has_prose(page):  # most posts; there is nothing to hold back
            entry.is_echo = False
            return
        entry.look, entry.content = _look(page), _content(page)
        is_twin = has_new_links and entry.content in self._contents
        entry.is_echo = is_twin or self._looks[entry.look] >= ALIKE_PAGES
        if not entry.is_echo:
            self._looks[entry.look] += 1
            self._contents.add(entry.content)


def is_calendar_sheet(title: str, lines: Iterable[str]) -> bool:
    """A date for a title, and next to no words."""
    words = (NOT_WORDS.sub("", MOMENTS.sub("", line[:PROSE])) for line in (title, *lines))
    is_date = title.isdigit() or MOMENTS.search(title)
    return bool(is_date) and sum(len(word) for word in words if len(word) > 2) < 16


def describe_unfollowed(entries: Mapping[str, Entry], max_depth: int) -> Iterator[str]:
    """A line for each form of URL, since a trap has thousands."""
    forms: dict[tuple[bool, str], list[str]] = {}
    for url, entry in entries.items():
        if entry.has_unfollowed_links:
            form = TOKEN.sub("", re.sub(r"=[^&]*", "", "/".join(url.split("/")[:5])))
            forms.setdefault((entry.is_echo, form), []).append(url)
    for (is_echo, _), urls in forms.items():
        more = f" and {len(urls) - 1} more like it" * (len(urls) > 1)
        why = (
            "it repeats earlier pages, as a calendar or a session loop does"
            if is_echo
            else f"it lies at the limit of {max_depth} links deep (crawl.max_depth)"
        )
        yield f"{urls[0]}{more}: its links were not followed, since {why}"


def _has_prose(page: Page) -> bool:
    return sum(len(block.text) for block in page.blocks if len(block.text) > SHORT_LINE) > PROSE


def _content(page: Page) -> str:
    """The same for one page under two sessions, or under a path that keeps growing."""
    addresses = (*page.links, *(block.embed for block in page.blocks if not block.text))
    ends = (address.rstrip("/").rpartition("/")[2] for address in addresses)
    lines = (page.title, *(block.text for block in page.blocks), *ends)
    return digest([_untagged(line) if len(line) < TAGGED_LINE else line for line in lines])[:16]


def _look(page: Page) -> str:
    lines = {
        _gist(block.text, block.link_share > 0.5)
        if 0 < len(block.text) < SHORT_LINE
        else block.text or block.embed.rpartition("/")[2]
        for block in page.blocks
    }
    return digest(sorted(lines))[:16]


@lru_cache(maxsize=1 << 12)
def _gist(line: str, is_link: bool) -> str:
    """Numbers count only in a headline or a sentence."""
    line = _untagged(MOMENTS.sub("", line))
    words = NOT_WORDS.sub("", line)
    return line if "。" in line or (is_link and len(words) >= 4) else words


@lru_cache(maxsize=1 << 12)
def _untagged(line: str) -> str:
    return TOKEN.sub(lambda found: found[0] * (len(found[0]) < TOKEN_LENGTH), line)
