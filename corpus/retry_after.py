"""The HTTP header by which a server asks for a pause."""

import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz


def seconds_in(retry_after: str | None) -> float | None:
    """It is a number of seconds, or a date, which is in GMT even if it names no zone."""
    if retry_after and retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if moment := parsedate_tz(retry_after):
            return mktime_tz(moment) - time.time()
    return None
