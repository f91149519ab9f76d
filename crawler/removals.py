"""Posts whose every URL answers 404 or 410 are removed, unless that is too much of the source."""

from corpus.ledger import Entry
from crawler.recorder import Recorder

UNCONFIRMED_SHARE = 0.1


class Removals:
    def __init__(self, entries: dict[str, Entry], recorder: Recorder) -> None:
        self._entries = entries
        self._recorder = recorder
        self._before = len(self.posts)

    @property
    def posts(self) -> set[str]:
        return {entry.post for entry in self._entries.values() if entry.post}

    def gone(self) -> set[str]:
        return self.posts - {entry.post for entry in self._entries.values() if not entry.is_gone}

    def are_too_many(self) -> bool:
        return len(self.gone()) > UNCONFIRMED_SHARE * self._before

    def needs_wider_check(self, rechecked: int, found: int, is_confirmed: bool) -> bool:
        """Going by the sample. A site that has moved must not be removed a few posts a night."""
        gone = len(self.gone())
        has_seen_all = max(rechecked, found + gone) >= len(self.posts)
        is_rife = gone > UNCONFIRMED_SHARE * rechecked
        return is_rife and not has_seen_all and (is_confirmed or not self.are_too_many())

    def carry_out(self) -> int:
        gone = self.gone()
        for url, entry in self._entries.items():
            if entry.is_gone and entry.post:
                self._recorder.drop_url(url, is_last=entry.post in gone)
                entry.is_retried, entry.validator = False, {}
        return len(gone)
