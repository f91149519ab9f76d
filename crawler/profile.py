"""Profiles: what is known of a site or a CMS, as TOML files. docs/profiles.md has their format."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Self

from cssselect import SelectorError
from lxml.cssselect import CSSSelector
from pydantic import AfterValidator, BeforeValidator, ValidationError, model_validator

from corpus.digests import digest
from corpus.errors import InputError
from corpus.settings import Section
from crawler.paging import is_pager_link
from crawler.urls import resolve

BUILT_IN = Path(__file__).parent / "profiles"
NONE = "none"
PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")


@cache
def compiled(selector: str) -> CSSSelector:
    return CSSSelector(selector, translator="html")


def _checked(selector: str) -> str:
    try:
        compiled(selector)
    except SelectorError as error:
        raise ValueError(f'"{selector}" is not a CSS selector ({error})') from None
    return selector


_one_or_more = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Selectors = Annotated[tuple[Annotated[str, AfterValidator(_checked)], ...], _one_or_more]
Patterns = Annotated[tuple[re.Pattern[str], ...], _one_or_more]


def matches(patterns: Patterns, text: str) -> bool:
    return any(pattern.search(text) for pattern in patterns)


class Part(Section):
    """One member's corner of a large site. Its patterns may hold `{name}` for any named group."""

    start: Patterns
    learn: Patterns = ()
    """Searched in the start page's links; the commonest value of each group stands."""
    lists: Patterns = ()
    posts: Patterns = ()


class Pager(Section):
    """For a list whose pager a script writes."""

    find: Patterns
    """All must be found in the URL or the HTML. They give `count`, and may give `page`."""
    first: int = 1
    next: str

    @model_validator(mode="after")
    def _finds_what_it_needs(self) -> Self:
        groups = {name for pattern in self.find for name in pattern.groupindex} | {"next"}
        if missing := {"count", *PLACEHOLDER.findall(self.next)} - groups:
            raise ValueError(f"`find` has no group (?P<{min(missing)}>…)")
        return self

    def next_page(self, url: str, html: str) -> str | None:
        values: dict[str, str] = {}
        for pattern in self.find:
            if not (found := pattern.search(url) or pattern.search(html)):
                return None
            values |= {name: value for name, value in found.groupdict().items() if value}
        try:
            following = int(values.get("page", self.first)) + 1
            is_last = following - self.first >= int(values["count"])
            return None if is_last else resolve(self.next.format(**values, next=following), url)
        except (KeyError, ValueError):  # a group took no part in the match, or is no number
            return None


class Profile(Section):
    name: str
    urls: Patterns = ()
    markup: Patterns = ()
    title: Selectors = ()
    author: Selectors = ()
    published: Selectors = ()
    body: Selectors = ()
    drop: Selectors = ()
    lists: Patterns = ()
    exclude: Patterns = ()
    pagers: tuple[Pager, ...] = ()
    parts: tuple[Part, ...] = ()

    def revise_links(self, url: str, html: str, links: dict[str, str]) -> dict[str, str]:
        following = next(filter(None, (pager.next_page(url, html) for pager in self.pagers)), None)
        if following and not any(
            is_pager_link(url, *link) for link in links.items() if link[0] != url
        ):
            links = links | {following: "下一页"}
        return {link: label for link, label in links.items() if not matches(self.exclude, link)}


class Profiles:
    """Those that one source may use. The user's own come first, and replace ours of their name."""

    def __init__(self, folder: Path | None = None, chosen: str | None = None) -> None:
        if folder and not folder.is_dir():
            raise InputError(f"crawl.profiles: {folder} is not a folder")
        if misnamed := folder and next(folder.glob("*.toml.txt"), None):
            raise InputError(f"profile {misnamed}: its name must end in .toml")
        found: dict[str, Profile] = {}
        for profile in (*_read_folder(folder), *_built_in()):
            found.setdefault(profile.name, profile)
        if chosen not in (None, NONE, *found):
            raise InputError(f'there is no profile "{chosen}"; give {", ".join(found)} or {NONE}')
        self._chosen = found.get(chosen or "")
        self._all = [profile for name, profile in found.items() if chosen in (None, name)]
        self.identity = digest(chosen, [profile.model_dump(mode="json") for profile in self._all])

    def recognise(self, url: str, html: str) -> Profile | None:
        by_url = (profile for profile in self._all if matches(profile.urls, url))
        by_markup = (profile for profile in self._all if matches(profile.markup, html))
        return self._chosen or next(by_url, None) or next(by_markup, None)


@cache
def _built_in() -> tuple[Profile, ...]:
    return tuple(_read_folder(BUILT_IN))


def _read_folder(folder: Path | None) -> Iterator[Profile]:
    for file in sorted(folder.glob("[!.]*.toml")) if folder else ():
        try:
            fields = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            yield Profile.model_validate({"name": file.stem} | fields)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            keys = ", ".join(key for key in Profile.model_fields if key != "name")
            raise InputError(f"profile {file}: {'; '.join(faults)} (its keys are {keys})") from None
        except (OSError, ValueError) as error:
            raise InputError(f"profile {file}: cannot read it as UTF-8 TOML ({error})") from None
