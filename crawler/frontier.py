"""Which pages a crawl visits, in an order that does not depend on timing.

A *round* reads the hubs, whatever is new or to be retried, and the next share of the old pages. It
turns a list's page only where the list shows something new. A round that a limit cuts short is
finished by the next crawls before another begins. A full walk visits every page.
"""

import math
import random
from collections import deque
from collections.abc import Iterable
from itertools import chain, zip_longest

from corpus.ledger import Entry
from corpus.marks import Marks
from corpus.records import url_id
from corpus.settings import CrawlSettings
from crawler.echoes import Echoes
from crawler.page import Page
from crawler.paging import is_pager_link
from crawler.scope import Scope

MAP_DEPTH = 3


class Frontier:
    def __init__(
        self, entries: dict[str, Entry], scope: Scope, forgotten: Marks, cursor: str
    ) -> None:
        self.entries = entries
        self.cursor = cursor
        """The id of the URL that the rotation takes next."""
        self._scope = scope
        self._forgotten = forgotten
        self._is_full = False
        self._max_depth = 0
        self._echoes = Echoes({})
        self._queue: deque[str] = deque()
        self._queued: set[str] = set()
        self._optional: set[str] = set()

    def start(self, settings: CrawlSettings, full: bool, is_mid_round: bool) -> None:
        self._is_full, self._max_depth = full, settings.max_depth
        self._echoes = Echoes(self.entries)
        self._queue, self._queued, self._optional = deque(), set(), set()
        for url in self._scope.start_urls:
            self.entries.setdefault(url, Entry()).depth = 0
        self._add(self._scope.start_urls)
        entries = {url: entry for url, entry in self.entries.items() if self._admits(url)}
        hubs = [url for url, entry in entries.items() if entry.is_hub]
        due = [url for url, entry in entries.items() if entry.is_due]
        if full:
            if not any(entry.is_in_full_walk for entry in entries.values()):
                for entry in entries.values():
                    entry.is_in_full_walk = True
            walk = (url for url, entry in entries.items() if entry.is_in_full_walk or entry.is_due)
            self._add(walk, is_due=False)
        elif is_mid_round:
            # A round can take weeks, so the hubs get every other turn, and never hold it up.
            spare = [url for url in hubs if not (entries[url].is_due or url in self._queued)]
            spare = random.Random(len(due)).sample(spare, min(len(spare), len(due)))
            self._optional = set(spare)
            self._add(filter(None, chain(*zip_longest(due, spare))), is_due=False)
        else:
            self._add(chain(hubs, due, (url for url, e in entries.items() if e.is_retried)))
            posts = len({entry.post for entry in entries.values() if entry.post})
            self.recheck(max(settings.recheck, math.ceil(posts / settings.rotation)))

    def recheck(self, posts: int) -> bool:
        """Queue the rotation's next posts, with the other old pages among them."""
        waiting = sorted(
            (key < self.cursor, key, url)
            for url in self.entries
            if url not in self._queued and self._admits(url)
            for key in [url_id(url)]
        )
        chosen: set[str] = set()
        for _, key, url in waiting:
            posts -= self.entries[url].post is not None
            if posts < 0:
                self.cursor = key
                break
            chosen.add(url)
        self._add(url for url in self.entries if url in chosen)
        return bool(chosen)

    def check_other_urls(self, posts: set[str]) -> bool:
        """Queue every URL of some posts. False if this crawl has had them all."""
        waiting = len(self._queue)
        self._add(url for url, e in self.entries.items() if e.post in posts and self._admits(url))
        return len(self._queue) > waiting

    def __len__(self) -> int:
        return len(self._queue)

    def pop(self) -> str:
        return self._queue.popleft()

    def claim(self, url: str, origin: str) -> bool:
        """Take the URL that a redirect led to, unless this crawl has it already."""
        if url in self._queued or self._forgotten.names_url(url):
            return False
        self._queued.add(url)
        source = self.entries[origin]
        fresh = Entry(is_in_full_walk=self._is_full, depth=source.depth, is_map=source.is_map)
        self.entries.setdefault(url, fresh).is_due = True
        return True

    def follow(self, page: Page) -> None:
        self._follow(page)
        while self._echoes.released:
            self._follow(self._echoes.released.pop())

    def _follow(self, page: Page) -> None:
        entry = self.entries[page.url]
        links = [
            link
            for link in page.links
            if link != page.url and self._admits(link) and self._scope.leads(page.url, link)
        ]
        unknown = [link for link in links if link not in self.entries]
        self._echoes.judge(page, bool(unknown))
        entry.has_unfollowed_links = bool(unknown) and (
            entry.is_echo or entry.depth >= self._max_depth
        )
        if entry.has_unfollowed_links:
            links, unknown = [link for link in links if link in self.entries], []
        pagers = {link for link in links if is_pager_link(page.url, link, page.links[link])}
        # A list may run to any length, as long as each of its pages has something new.
        turn = int(pagers.issuperset(unknown))
        for link in unknown:
            depth = entry.depth + (turn if link in pagers else 1)
            self.entries[link] = Entry(is_paged=True, is_in_full_walk=self._is_full, depth=depth)
        for link in links:
            target = self.entries[link]
            # A sitemap names a list's later pages too, which does not make them hubs.
            target.is_paged &= link in pagers or entry.is_map
            target.depth = min(target.depth, entry.depth + 1)
        self._echoes.note_links(entry, unknown)
        self._add(unknown)
        if entry.is_hub:  # tonight's news goes before any backlog
            self._queue.rotate(len(unknown))
        if any(self.entries[link].is_new for link in links if link not in pagers):
            self._add(link for link in links if link in pagers and self._is_old(link))

    def add_maps(self, urls: Iterable[str], origin: str) -> None:
        depth = self.entries[origin].depth + 1
        for url in urls:
            if url not in self.entries and self._scope.has_map(url) and depth <= MAP_DEPTH:
                self.entries[url] = Entry(is_map=True, is_in_full_walk=self._is_full, depth=depth)
                self._add([url])

    def pages_left(self, done: set[str]) -> int:
        return sum(not self.entries[url].is_map for url in self._queued - self._optional - done)

    def _add(self, urls: Iterable[str], is_due: bool = True) -> None:
        for url in urls:
            if url not in self._queued:
                self._queued.add(url)
                self._queue.append(url)
                self.entries[url].is_due |= is_due

    def _is_old(self, url: str) -> bool:
        """The others have been read since this crawl, or the one that it resumes, began."""
        return not self.entries[url].is_new

    def _admits(self, url: str) -> bool:
        scope, entry = self._scope, self.entries.get(url)
        is_ours = scope.has_map(url) if entry and entry.is_map else scope.has_page(url)
        return (is_ours or url in scope.start_urls) and not self._forgotten.names_url(url)
