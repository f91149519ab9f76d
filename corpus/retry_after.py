"""The HTTP header by which a server asks for a pause."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime


def seconds_in(retry_after: str | None) -> float | None:
    """It is a number of seconds, or a date."""
    if retry_after and retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after or "").timestamp() - time.time()
    return None
