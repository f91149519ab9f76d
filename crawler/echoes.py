"""End calendars, session loops and other endless URLs, by noticing that their pages repeat.

A page is an *echo* if it is a twin of an earlier one, or if many earlier ones are like it but for
dates and numbers and have led to nothing new. An echo's links are not followed.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

from corpus.ledger import Entry
from crawler.likeness import TOKEN, content_of, has_prose, look_of
from crawler.page import Page

ALIKE_PAGES = 25


class Echoes:
    def __init__(self, entries: Mapping[str, Entry]) -> None:
        originals = [entry for entry in entries.values() if entry.look and not entry.is_echo]
        self._entries = entries
        self._looks = {entry.look for entry in originals}
        self._contents = {entry.content for entry in originals}
        self._barren = Counter(entry.look for entry in originals if not entry.is_fruitful)
        self._origins: dict[str, Entry] = {}
        self._waiting: defaultdict[str, deque[Page]] = defaultdict(deque)
        self.released: list[Page] = []
        """Echoes no longer, since pages like them have led to something new. Only their links."""

    def judge(self, page: Page, has_new_links: bool) -> None:
        """A page that has once been an original stays one, whatever an outage makes it show."""
        entry, origin = self._entries[page.url], self._origins.pop(page.url, None)
        if page.is_signpost or (entry.look and not entry.is_echo):
            return
        if not has_new_links and has_prose(page):  # most posts; there is nothing to hold back
            entry.is_echo = False
            self._credit(origin)
            return
        entry.look, entry.content = look_of(page), content_of(page)
        if entry.look not in self._looks:
            self._looks.add(entry.look)
            self._credit(origin)
        if has_new_links and entry.content in self._contents:
            entry.is_echo = True
        elif self._barren[entry.look] >= ALIKE_PAGES:
            entry.is_echo = True
            self._waiting[entry.look].extend([Page(page.url, page.links)] * has_new_links)
        else:
            self._accept(entry)

    def note_links(self, origin: Entry, links: Iterable[str]) -> None:
        self._origins.update(dict.fromkeys(links, origin))

    def _accept(self, entry: Entry) -> None:
        entry.is_echo = False
        self._barren[entry.look] += 1
        self._contents.add(entry.content)

    def _credit(self, entry: Entry | None) -> None:
        if entry and entry.look and not entry.is_fruitful:
            entry.is_fruitful = True
            self._barren[entry.look] -= 1
            if waiting := self._waiting.get(entry.look):
                self.released.append(waiting.popleft())
                self._accept(self._entries[self.released[-1].url])


def describe_unfollowed(entries: Mapping[str, Entry], max_depth: int) -> Iterator[str]:
    """A line for each form of URL, since a trap has thousands."""
    forms: dict[tuple[bool, str], list[str]] = {}
    for url, entry in entries.items():
        if entry.has_unfollowed_links:
            form = TOKEN.sub("", re.sub(r"=[^&]*", "", "/".join(url.split("/")[:5])))
            forms.setdefault((entry.is_echo, form), []).append(url)
    for (is_echo, _), urls in forms.items():
        more = f" and {len(urls) - 1} more like it" * (len(urls) > 1)
        why = (
            "it repeats earlier pages, as a calendar or a session loop does"
            if is_echo
            else f"it lies at the limit of {max_depth} links deep (crawl.max_depth)"
        )
        yield f"{urls[0]}{more}: its links were not followed, since {why}"
