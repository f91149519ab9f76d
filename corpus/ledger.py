"""A site's ledger: every URL that its crawls have met. Those that are due are the frontier."""

import json
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from corpus.marks import Marks
from corpus.units import Series

ENTRIES = "entries.json.zlib"
SITE = "site.json"

Validator = dict[str, str]
"""The headers that make a request conditional."""


@dataclass(slots=True)
class Entry:
    is_due: bool = True
    is_retried: bool = False
    """Due again in the next round."""
    is_new: bool = True
    """Met in this round."""
    is_in_full_walk: bool = False
    is_paged: bool = False
    """Only pagers link to it."""
    leads_on: bool = False
    """A list, or a page that is partly one."""
    is_list: bool = False
    """It has shown links of its own and no post."""
    is_map: bool = False
    """A sitemap or a feed."""
    is_walled: bool = False
    depth: int = 0
    look: str = ""
    content: str = ""
    """Hashes by which later pages are seen to repeat this one."""
    is_fruitful: bool = False
    """It has led to a page unlike any before."""
    is_echo: bool = False
    has_unfollowed_links: bool = False
    own_links: int = 0
    post: str | None = None
    """The id of the post that it last gave."""
    fingerprint: str | None = None
    rewritten: str | None = None
    """Names the wholly different text that it has shown since, which is not yet stored."""
    headline: tuple[str, date | None] | None = None
    """Its title and date in a list, until it has given a post."""
    listed_on: str | None = None
    """For an entry that leads away: the id of the list that it was taken from."""
    is_gone: bool = False
    misses: int = 0
    """Visits in a row that gave nothing."""
    validator: Validator = field(default_factory=dict)
    image_validators: dict[str, Validator] = field(default_factory=dict)
    """By the id of the image's URL."""
    problems: list[str] = field(default_factory=list)

    @property
    def is_hub(self) -> bool:
        """New posts show up here first, so every crawl reads it."""
        return self.leads_on and not (self.is_paged or self.is_echo)


_ENTRIES = TypeAdapter(dict[str, Entry], config=ConfigDict(defer_build=True))


def count_pages(entries: Mapping[str, Entry]) -> int:
    """Those that have been read."""
    return sum(bool(entry.post or entry.leads_on) for entry in entries.values())


class Ledger:
    def __init__(self, series: Series) -> None:
        self._series = series
        self.entries: dict[str, Entry] = {}
        """By URL, in the order of their discovery."""
        self.site: dict[str, Any] = {}
        """What the crawler knows of the site as a whole."""
        self.takedowns: set[str] = set()
        """Those that it has heeded. When one is lifted, there are pages to find again."""
        self._saved: dict[str, bytes] = {}
        self._has_saved = False
        if unit := series.newest():
            self._saved = {file: unit.read(file) for file in (ENTRIES, SITE)}
            self.entries = _ENTRIES.validate_json(zlib.decompress(self._saved[ENTRIES]))
            self.site = json.loads(self._saved[SITE])
            self.takedowns = set(self.site.pop("takedowns"))

    def save(self) -> None:
        files = {
            ENTRIES: zlib.compress(_ENTRIES.dump_json(self.entries, exclude_defaults=True), 1),
            SITE: json.dumps(
                self.site | {"takedowns": sorted(self.takedowns)}, sort_keys=True
            ).encode(),
        }
        if files != self._saved:
            self._series.append(files)
            self._saved = files
            if self._has_saved:  # a long crawl saves often
                self._series.drop_older()
            self._has_saved = True

    def redact(self, marks: Marks, takedowns: Collection[str]) -> None:
        self.takedowns.update(takedowns)
        self.entries = {url: e for url, e in self.entries.items() if not marks.names_url(url)}
        for entry in self.entries.values():
            if entry.headline and marks.has_phrase_of(entry.headline[0]):
                entry.headline = None
            entry.problems = [line for line in entry.problems if not marks.is_mentioned_in(line)]
        self.save()
