"""What `status` counts among the posts, in one pass and without keeping them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Any

from corpus.batches import MAX_POSTS
from corpus.keys import DistinctKeys, to_keys


@dataclass
class Span:
    """Some posts, and when they were published."""

    posts: int = 0
    since: date | None = None
    until: date | None = None

    def add(self, published: date | None) -> None:
        self.posts += 1
        if published:
            self.since = min(self.since or published, published)
            self.until = max(self.until or published, published)


class Census:
    def __init__(self, rows: Iterable[dict[str, Any]], notable: Collection[str]) -> None:
        self.sources: dict[str, Span] = defaultdict(Span)
        self.batches: dict[str | None, Span] = defaultdict(Span)
        self.notable: list[dict[str, Any]] = []
        """The rows that have any of those media."""
        self._media: dict[str, DistinctKeys] = defaultdict(DistinctKeys)
        remaining = iter(rows)
        while some := list(islice(remaining, MAX_POSTS)):
            self._count(some, notable)

    @property
    def media(self) -> Counter[str]:
        """How many distinct ones there are of each kind."""
        return Counter({kind: keys.count for kind, keys in self._media.items()})

    def _count(self, rows: list[dict[str, Any]], notable: Collection[str]) -> None:
        checksums = defaultdict(list)
        for row in rows:
            self.sources[row["source"]].add(row["published"])
            self.batches[row.get("unit")].add(row["published"])
            for item in row["media"]:
                checksums[item["kind"]].append(item["sha256"])
            if any(item["sha256"] in notable for item in row["media"]):
                self.notable.append(row)
        for kind, own in checksums.items():
            self._media[kind].add(to_keys(own))
