"""One spelling for each URL, and which URLs belong to a source."""

import re
from pathlib import PurePosixPath
from urllib.parse import urljoin, urlsplit, urlunsplit

from scrapy.linkextractors import IGNORED_EXTENSIONS
from w3lib.url import safe_url_string

from corpus.addresses import is_loopback
from corpus.settings import Source

DEFAULT_PORTS = {"http": 80, "https": 443}
FILE_SUFFIXES = frozenset(f".{name}" for name in (*IGNORED_EXTENSIONS, "xml", "wps", "txt", "bib"))
TRACKING = re.compile(r"(utm_\w+|spm|phpsessid|jsessionid)=", re.IGNORECASE)
# Followed with the user's cookies, such a link would act in their name.
ACTIONS = re.compile(
    r"log_?-?(out|off)|sign_?-?out|delete|remove|cancel|unsubscribe|(?<![a-z])(del|exit|quit|"
    r"(un)?follow|like|vote|join)(?![a-z])",
    re.IGNORECASE,
)
PATH_SESSION = re.compile(r";jsessionid=[^/]*", re.IGNORECASE)


def resolve(reference: str, base: str = "", encoding: str = "utf-8") -> str | None:
    """The canonical form of an http(s) link, or None for any other kind."""
    try:
        parts = urlsplit(safe_url_string(urljoin(base, reference.strip()), encoding))
        if parts.scheme not in DEFAULT_PORTS or not parts.hostname:
            return None
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        port = "" if parts.port in (None, DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    except ValueError:
        return None
    query = "&".join(pair for pair in parts.query.split("&") if not TRACKING.match(pair))
    return urlunsplit(
        (parts.scheme, host + port, PATH_SESSION.sub("", parts.path) or "/", query, "")
    )


def is_file(url: str) -> bool:
    """Whether a link leads to an attachment or a picture and not to a page."""
    return PurePosixPath(urlsplit(url).path).suffix.lower() in FILE_SUFFIXES


def site_of(url: str) -> str:
    return urlsplit(url).netloc.removeprefix("www.")


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


class Scope:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.start_urls = list(dict.fromkeys(resolve(url) or url for url in source.urls))
        self.is_loopback = any(is_loopback(host_of(url)) for url in self.start_urls)
        self._sites = {site_of(url) for url in self.start_urls}

    def is_on_site(self, url: str) -> bool:
        return site_of(url) in self._sites

    def excludes(self, url: str) -> bool:
        return any(pattern.search(url) for pattern in self._source.exclude)

    def has_page(self, url: str) -> bool:
        if not self.is_on_site(url) or is_file(url) or self.excludes(url):
            return False
        if self._source.cookies and ACTIONS.search(urlsplit(url)._replace(netloc="").geturl()):
            return False
        return not self._source.scope or any(rule.search(url) for rule in self._source.scope)
