"""Records that crash a worker every time. A record is a medium's SHA-256 or a text's key.

A worker leaves a note of each. The writer takes the notes into the snapshot, and from then on the
shards are made without those records.
"""

from pydantic import Field

from corpus.records import Document
from corpus.store import Store

CRASHES = "crashes"


class Crashes(Document):
    reasons: dict[str, str] = Field(default_factory=dict)
    homes: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Which of those records each prepared batch has, if any."""
    retries: int = 0
    """How often they have been let in again, which changes what an index has of a post."""

    def reasons_in(self, batch: str) -> dict[str, str]:
        return {record: self.reasons[record] for record in self.homes.get(batch, ())}


def note_crash(store: Store, record: str, reason: str) -> None:
    store.put(f"{CRASHES}/{record}", reason.encode())


def noted_crashes(store: Store) -> dict[str, str]:
    return {record: store.read(f"{CRASHES}/{record}").decode() for record in store.list(CRASHES)}
