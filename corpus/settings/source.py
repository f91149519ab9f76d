"""A source: a site or a file, and the rules for taking it in."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from corpus.columns import COLUMNS
from corpus.digests import digest
from corpus.logins import without_credentials
from corpus.records import storable
from corpus.settings.section import Seconds, Section

IMPORTED_URLS = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".parquet", ".txt", ".tar")
"""A URL whose path ends so is a file to import; any other is a site."""


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.username is not None:
        raise ValueError(f"the URL of {parts.hostname} holds a login, which is never stored")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f'"{without_credentials(url)}" is not an http(s) URL')


def default_name(place: Path | str) -> str:
    if isinstance(place, Path):
        return storable(str(place))
    if is_file_url(place):
        return without_credentials(place).partition("://")[2]
    return place.partition("://")[2].rstrip("/") or place


def is_file_url(url: str) -> bool:
    path = re.split(r"[?#]", url)[0].partition("://")[2].partition("/")[2]
    return path.lower().endswith(IMPORTED_URLS)


class Source(Section):
    name: str = Field(min_length=1)
    """Unique; commands and `search --site` accept it."""
    urls: tuple[str, ...] = ()
    """Start URLs; give these or `path`."""
    path: Path | str | None = None  # a text is a URL
    """A table, a shard, an image or a folder ([importing](importing.md)); a table or a shard may be
    a [URL](importing.md#urls)."""
    scope: tuple[re.Pattern[str], ...] = ()
    """Regular expressions; a link is followed only if one is found in its URL. Unset: the whole
    site."""
    exclude: tuple[re.Pattern[str], ...] = ()
    """Regular expressions for page and image URLs to leave out."""
    image_hosts: tuple[str, ...] = ()
    """Other private hosts that its images may come from, such as `"img.campus.edu.cn"` or
    `"10.1.2.3:8080"`."""
    profile: str | None = None
    """The name of a [profile](profiles.md), or `none` for generic extraction alone. Unset:
    recognised from each page."""
    delay: float | None = Field(None, ge=0)
    """Seconds between requests. Unset: `crawl.delay` for a site, none for an import."""
    cookies: Path | None = None
    """A `cookies.txt` from your browser; see [crawling](crawling.md#logging-in)."""
    verify_tls: bool = True
    """False accepts any certificate, for this source alone."""
    budget: Seconds | None = None
    """The time for one crawl; `--budget` overrides it. Unset: `crawl.budget`."""
    max_age: Seconds | None = None
    """With no success for longer, it is stale. Unset: `status.max_age`."""
    encoding: str = "utf-8-sig"
    """Of tables and caption files; `--encoding` overrides it."""
    columns: dict[str, tuple[str, ...]] = Field({})
    """Which [column](importing.md#columns) is which, such as `{text = "备注"}`;
    `--column text=备注` overrides it. Unset: by their names."""

    @property
    def places(self) -> list[str]:
        return [url.rstrip("/") for url in self.urls] or [str(self.path)]

    @property
    def default_names(self) -> frozenset[str]:
        """What it is called when it is given on the command line."""
        return frozenset(map(default_name, [self.path] if self.path else self.urls))

    @property
    def identity(self) -> str:
        """Where it takes its posts from, whatever its name."""
        return digest(sorted(self.default_names), [rule.pattern for rule in self.scope])

    @field_validator("urls")
    @classmethod
    def _are_web_addresses(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        for url in urls:
            _check_url(url)
        return urls

    @field_validator("path")
    @classmethod
    def _is_a_file(cls, path: Path | str | None) -> Path | str | None:
        if not isinstance(path, str):
            return path
        if "://" not in path:
            return Path(path)
        _check_url(path)
        if not is_file_url(path):
            raise ValueError(f"the path of a URL to import must end in {', '.join(IMPORTED_URLS)}")
        return path

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError as error:
            raise ValueError(str(error)) from None
        return encoding

    @field_validator("columns", mode="before")
    @classmethod
    def _are_importable(cls, columns: object) -> object:
        if not isinstance(columns, dict):
            return columns
        if unknown := next((f'"{column}"' for column in columns if column not in COLUMNS), None):
            raise ValueError(f"{unknown} is not one of {', '.join(COLUMNS)}; write it as text=NAME")
        return {key: [name] if isinstance(name, str) else name for key, name in columns.items()}

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.urls) == bool(self.path):
            raise ValueError("a source needs either `urls` or `path`")
        return self
