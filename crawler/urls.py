"""One spelling for each URL."""

import re
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import urljoin, urlsplit, urlunsplit

from w3lib.url import safe_url_string

from crawler.limits import MAX_URL_LENGTH

DEFAULT_PORTS = {"http": 80, "https": 443}
TRACKING = re.compile(
    r"(utm_\w+|spm|phpsessid|jsessionid)=|(session_?id|sessid)=[\w-]{16}", re.IGNORECASE
)
PATH_SESSION = re.compile(r";jsessionid=[^/]*|/\(S\(\w{24}\)\)", re.IGNORECASE)
LOGIN = re.compile(
    r"//(sso|passport|authserver|login)\.|^[^?]*/(\w+[_-])?(log[io]n|sign_?in|authserver)([/.?;]|$)|"
    r"mod=logging",
    re.IGNORECASE,
)
CLIMB = re.compile(r"(\.\./)+")
CACHED = 1 << 13  # menus repeat their links on every page


class Base:
    """What a page's references are relative to."""

    def __init__(self, url: str, encoding: str = "utf-8") -> None:
        self._url, self._encoding = url, encoding
        self._root, self._folder = urljoin(url, "/"), urljoin(url, ".")

    def resolve(self, reference: str) -> str | None:
        # The less of the base that takes part, the more pages share the cached answer.
        if len(reference := reference.strip()) > MAX_URL_LENGTH:
            return None
        if reference.startswith(("/", "http://", "https://", "javascript:")):
            base = self._root
        elif reference[:1] in ("", "?", "#", ";"):
            base = self._url
        elif climb := CLIMB.match(reference):
            base, reference = _joined(self._folder, climb[0]), f"./{reference[climb.end() :]}"
        else:
            base = self._folder
        return _resolve_cached(reference, base, self._encoding)


def absolute(reference: str, base: str = "", encoding: str = "utf-8") -> str | None:
    """An http(s) link as it is requested, or None for any other kind."""
    try:
        parts = urlsplit(safe_url_string(urljoin(base, reference.strip()), encoding))
        if parts.scheme not in DEFAULT_PORTS or not parts.hostname:
            return None
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        port = "" if parts.port in (None, DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    except ValueError:
        return None
    return urlunsplit((parts.scheme, host + port, parts.path or "/", parts.query, ""))


def resolve(reference: str, base: str = "", encoding: str = "utf-8") -> str | None:
    """Likewise, without what only tracks the visitor."""
    url = absolute(reference, base, encoding)
    return canonical(url) if url and len(url) <= 3 * MAX_URL_LENGTH else None


def canonical(url: str, without: Collection[str] = ()) -> str:
    """`without` names more parameters that do not matter."""
    path, _, query = url.partition("?")
    kept = (
        pair
        for pair in query.split("&")
        if not (TRACKING.match(pair) or pair.partition("=")[0] in without)
    )
    return f"{PATH_SESSION.sub('', path)}?{'&'.join(kept)}".removesuffix("?")


_resolve_cached = lru_cache(maxsize=CACHED)(resolve)
_joined = lru_cache(maxsize=CACHED)(urljoin)


def suffix_of(url: str) -> str:
    name = url.partition("?")[0].rpartition("/")[2]
    return name[name.rfind(".") :].lower() if "." in name else ""


def is_login(url: str) -> bool:
    return bool(LOGIN.search(url))


@lru_cache(maxsize=CACHED)
def site_of(url: str) -> str:
    return urlsplit(url).netloc.removeprefix("www.")


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""
