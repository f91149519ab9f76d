"""The user's own cookies, from the cookies.txt that a browser exports. No message shows one."""

import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from corpus.errors import InputError


class Cookie(NamedTuple):
    domain: str
    subdomains: str
    path: str
    secure: str
    expires: str
    name: str
    value: str

    def goes_to(self, url: str) -> bool:
        parts, domain = urlsplit(url), self.domain.lstrip(".").lower()
        host = parts.hostname or ""
        return (
            (host == domain or (self.subdomains == "TRUE" and host.endswith(f".{domain}")))
            and f"{parts.path}/".startswith(f"{self.path.rstrip('/')}/")
            and (parts.scheme == "https" or self.secure != "TRUE")
            # Browsers write a session cookie's end as 0.
            and not (self.expires.isdecimal() and 0 < int(self.expires) < time.time())
        )


def read_cookies(file: Path) -> list[Cookie]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"cookies: cannot read {file} ({error.strerror})") from None
    except UnicodeError:
        raise InputError(f"cookies: {file} is not UTF-8 text") from None
    cookies = []
    for number, line in enumerate((line.removeprefix("#HttpOnly_") for line in lines), 1):
        if line.strip() and not line.startswith("#"):
            if len(fields := line.split("\t")) != len(Cookie._fields):
                raise InputError(
                    f"cookies: {file} line {number} does not have the 7 tab-separated fields of "
                    "the Netscape cookies.txt format; export it again from the browser"
                )
            cookies.append(Cookie(*fields))
    return cookies
