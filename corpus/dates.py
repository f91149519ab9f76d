"""Dates as Chinese and English pages and tables spell them, where the spelling is unambiguous."""

import re
import unicodedata
from contextlib import suppress
from datetime import date

from corpus.errors import UnreadableError

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR = r"(?<!\d)(?P<year>(?:19|20)\d\d)"
_DAY = r"(?P<day>\d{1,2})(?!\d)"
_NAME = rf"(?P<month>(?:{'|'.join(MONTHS)})[a-z]*)\.?"
SPELLINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}\s*[-/.年]\s*(?P<month>\d{{1,2}})\s*[-/.月]\s*{_DAY}",
        rf"\b{_NAME} {_DAY}(?:st|nd|rd|th)?,? {_YEAR}",
        rf"(?<!\d){_DAY}(?:st|nd|rd|th)?[ -]{_NAME},?[ -]{_YEAR}",
        rf"(?<![\d年])(?P<month>\d{{1,2}}) ?月 ?{_DAY}日?,? {_YEAR}",
        rf"(?<!\d){_DAY} (?P<month>\d{{1,2}}) ?月,? {_YEAR}",
        rf"^{_YEAR}(?P<month>\d\d)(?P<day>\d\d)$",
    )
]
DIGITS = str.maketrans("〇○零OΟ一二三四五六七八九", "00000123456789")
IN_CHARACTERS = re.compile(
    r"[一二][〇○零OΟ九][〇○零OΟ一二三四五六七八九]{2}(?= ?年)|"
    r"[一二三四五六七八九十廿]{1,3}(?= ?[月日号])"
)


def _in_digits(numeral: re.Match[str]) -> str:
    tens, ten, ones = numeral[0].replace("廿", "二十").translate(DIGITS).partition("十")
    return f"{tens or 1}{ones or 0}" if ten else tens


def find_date(text: str) -> date | None:
    """01/02/2024 is not read: it is January in one country and February in the next."""
    text = IN_CHARACTERS.sub(_in_digits, unicodedata.normalize("NFKC", text))
    for spelling in SPELLINGS:
        for match in spelling.finditer(text):
            month = match["month"].lower()
            number = int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1
            with suppress(ValueError):
                return date(int(match["year"]), number, int(match["day"]))
    return None


def read_date(name: str, text: str) -> date:
    """The date that a column or an option must hold."""
    if found := find_date(text):
        return found
    raise UnreadableError(f'{name} "{text}" is not a year-first date such as 2024-01-31')
