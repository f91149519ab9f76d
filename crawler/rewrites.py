"""Edits that leave nothing of a post. They may be an error page that we do not recognise.

They are judged together, since several posts never turn into one same text.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from corpus.digests import digest
from corpus.ledger import Entry
from crawler.page import Page
from crawler.reading import Reading
from crawler.stand_ins import is_gutted

GUTTED = (
    "most of its content is gone; the stored post is kept until a crawl with --confirm-removals"
)
UNJUDGED = "its text is wholly new; the stored post is kept until the other pages have been seen"


class Rewrites:
    def __init__(self, entries: dict[str, Entry]) -> None:
        self._entries = entries
        self._readings: list[Reading] = []

    def hold(self, reading: Reading) -> None:
        visit = reading.visit  # its parsed page is large, and no longer needed
        self._readings.append(replace(reading, visit=replace(visit, page=Page(visit.url, {}))))

    def judge(self, has_seen_all: bool) -> Iterator[tuple[Reading, str | None]]:
        """Each held reading, with what speaks against it."""
        readings, self._readings = self._readings, []
        seen_before = set()
        for reading in readings:
            entry, text = self._entries[reading.visit.final_url], _text_of(reading)
            seen_before.update([reading.visit.final_url] * (entry.rewritten == text))
            entry.rewritten = text
        pairs = {(e.rewritten, e.post) for e in self._entries.values()} if readings else set()
        posts_with = Counter(text for text, _ in pairs)
        for reading in readings:
            assert reading.post and reading.old
            if posts_with[_text_of(reading)] > 1 or is_gutted(reading.post, reading.old):
                yield reading, GUTTED
            else:
                is_settled = has_seen_all or reading.visit.final_url in seen_before
                yield reading, None if is_settled else UNJUDGED

    def __len__(self) -> int:
        return len(self._readings)


def _text_of(reading: Reading) -> str:
    return digest(reading.post and reading.post.texts)
