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
        rf"^{_YEAR}(?P<month>\d\d)(?P<day>\d\d)$",
    )
]


def find_date(text: str) -> date | None:
    """01/02/2024 is not read: it is January in one country and February in the next."""
    text = unicodedata.normalize("NFKC", text)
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
