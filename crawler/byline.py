"""A post's author and date, from the lines around its title or from the page's metadata."""

import re
from collections.abc import Iterable, Mapping
from datetime import date

from corpus.dates import find_date

MAX_LENGTH = 120
MAX_NAME_LENGTH = 60
AUTHOR_LABELS = "作者|撰稿人?|供稿人?|发布者|发布人|记者|Author|Posted by"
OTHER_LABELS = (
    r"(?:发布|发表|更新|添加|创建)(?:时间|日期)|(?:文章|信息)?来源|(?:责任)?编辑|审核人?|摄影|字体|"
    r"(?:浏览|阅读|点击|访问)(?:次数|量|数)?|Posted on|Published|Views"
)
COUNTER = r"\d+\s*(?:次|人)?(?:阅读|浏览|点击)"
LABEL = re.compile(
    rf"(?:{AUTHOR_LABELS}|{OTHER_LABELS})\s*[:：]|发[布表]于|^由 .+ 提交$|"
    rf"Posted (?:on|by)|{COUNTER}\b",
    re.IGNORECASE,
)
BY = re.compile(
    r"(?:^|\s)(?:由|by)\s+([^|｜\d]+?)(?=\s+(?:on|in|于|发[布表]于?)\b|\s*[|｜]|$)", re.IGNORECASE
)
AUTHOR = re.compile(
    rf"(?:{AUTHOR_LABELS})\s*[:：](.*?)(?=(?:{AUTHOR_LABELS}|{OTHER_LABELS}|时间|日期)\s*[:：]"
    r"|[|｜【\[]|\d{4}\s*[-/.年]|$)",
    re.IGNORECASE,
)
EVENT = re.compile(r"时\s*间\s*[:：]|\d:\d\d\s*[-~—至]")
DEADLINE = re.compile(r"(?!.{,6}(时\s*间|日\s*期|date|发|更新))\D{2,8}[:：]\s*\d{4}", re.IGNORECASE)
TODAY = re.compile(r"今[天日]|(当前|现在|北京)(时间|日期|是)|today", re.IGNORECASE)
DATE_META = ("article:published_time", "pubdate", "publishdate", "dc.date", "datepublished", "time")
AUTHOR_META = ("byline", "article:author", "author", "dc.creator")
# Designers set the day, or the year, apart in a badge.
SPLIT_DATES = [
    re.compile(pattern)
    for pattern in (
        r"(?<!\d)(?P<d>\d\d?)日? ?(?P<y>(19|20)\d\d)[-/.年](?P<m>\d\d?)(?![-/.]?\d)",
        r"(?P<y>(19|20)\d\d)[-/.年](?P<m>\d\d)月? ?(?P<d>\d\d)(?!\d)",
        r"(?<!\d)(?P<m>\d\d?)[-/.月](?P<d>\d\d)日? ?(?P<y>(19|20)\d\d)(?!\d)",
        r"(?P<y>(19|20)\d\d) ?(?P<m>\d\d)[-/.月](?P<d>\d\d)(?!\d)",
    )
]


def find_split_date(text: str) -> date | None:
    found = filter(None, (spelling.search(text) for spelling in SPLIT_DATES))
    dates = (find_date(parts.expand(r"\g<y>-\g<m>-\g<d>")) for parts in found)
    return next(filter(None, dates), None)


def _date_in(line: str) -> date | None:
    return find_date(line) or find_split_date(line)


def is_labelled(line: str) -> bool:
    return len(line) <= MAX_LENGTH and "。" not in line and bool(LABEL.search(line))


def is_dateline(line: str) -> bool:
    """A date, with at most a name or a weekday beside it."""
    is_short = (
        len(line) <= MAX_LENGTH and len(re.sub(r"[\d\W]", "", line)) <= 16 and "。" not in line
    )
    return is_short and bool(_date_in(line)) and not TODAY.search(line) and not DEADLINE.match(line)


def is_event(dateline: str) -> bool:
    """It is worded as a lecture's time is, though some bylines are too."""
    return bool(EVENT.search(dateline))


def find_published(lines: Iterable[str], meta: Mapping[str, str]) -> date | None:
    candidates = [*lines, *(meta[name] for name in DATE_META if name in meta)]
    return next(filter(None, map(_date_in, candidates)), None)


def author_in(text: str) -> str | None:
    """Of an element that holds the author, with or without a label."""
    name = find_author([text[:MAX_LENGTH]], {}) or ("" if re.search("[:：]", text) else text)
    return name if 0 < len(name) <= MAX_NAME_LENGTH else None


def find_author(lines: Iterable[str], meta: Mapping[str, str]) -> str | None:
    named = [
        name.strip(" ·/,，") for line in lines for name in AUTHOR.findall(line) + BY.findall(line)
    ]
    return next(filter(None, [*named, *(meta.get(name) for name in AUTHOR_META)]), None)
