"""What is left of a page without its dates, numbers and session tokens."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

from corpus.dates import MONTHS
from corpus.digests import digest
from crawler.page import Page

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
NUMBER = re.compile(r"\d+")
WORD = re.compile(r"[A-Za-z]+|[^\W\dA-Za-z_]+")


def is_calendar_sheet(title: str, lines: Iterable[str]) -> bool:
    """A date for a title, and next to no words."""
    words = (NOT_WORDS.sub("", MOMENTS.sub("", line[:PROSE])) for line in (title, *lines))
    is_date = title.isdigit() or MOMENTS.search(title)
    return bool(is_date) and sum(len(word) for word in words if len(word) > 2) < 16


def has_prose(page: Page) -> bool:
    return sum(len(block.text) for block in page.blocks if len(block.text) > SHORT_LINE) > PROSE


def content_of(page: Page) -> str:
    """The same for one page under two sessions, or under a path that keeps growing."""
    addresses = (*page.links, *(block.embed for block in page.blocks if not block.text))
    ends = (address.rstrip("/").rpartition("/")[2] for address in addresses)
    lines = (page.title, *(block.text for block in page.blocks), *ends)
    return digest([_untagged(line) if len(line) < TAGGED_LINE else line for line in lines])[:16]


def look_of(page: Page) -> str:
    """The same for the sheets of a calendar, or for pages that only quote their own URL."""
    quoted = set(WORD.findall(unquote(page.url.split("/", 3)[-1])))
    lines = set()
    for block in page.blocks:
        if 0 < len(block.text) < SHORT_LINE:
            line = block.text
            if not quoted.isdisjoint(_words(line)):
                line = WORD.sub(lambda word: word[0] * (word[0] not in quoted), line)
            lines.add(_gist(line, block.link_share > 0.2))
        else:
            lines.add(block.text or block.embed.rpartition("/")[2])
    return digest(sorted(lines))[:16]


@lru_cache(maxsize=1 << 12)
def _words(line: str) -> list[str]:
    return WORD.findall(line)


@lru_cache(maxsize=1 << 12)
def _gist(line: str, is_link: bool) -> str:
    """Numbers count only in a headline or a sentence."""
    line = _untagged(MOMENTS.sub("", line))
    words = NOT_WORDS.sub("", line)
    is_worded = "。" in line or (is_link and len(words) >= 4)
    return " ".join([words, *NUMBER.findall(line)]) if is_worded else words


@lru_cache(maxsize=1 << 12)
def _untagged(line: str) -> str:
    return TOKEN.sub(lambda found: found[0] * (len(found[0]) < TOKEN_LENGTH), line)
