"""What an index is made of. Reading this needs none of the search libraries."""

import json

from pydantic import Field

from corpus.errors import InputError
from corpus.records import Document
from corpus.screening import Treatment
from corpus.settings import IndexSettings
from corpus.snapshots import Live, Snapshot
from corpus.units import Unit

HIDDEN = "hidden.json"


class Tuning(Document):
    """How hard a search looks into the approximate segments."""

    target: float = IndexSettings().recall
    effort: int | None = None
    """The number of inverted lists; None is exact."""
    recalls: dict[str, float] = Field(default_factory=dict)
    """Recall@10 of the exact ranking, for each kind of query that was tried."""


class Contents(Document):
    model: str
    recipe: str
    """Of the shards that its vectors came from."""
    dictionary: str | None = None
    """The one that cut its words, and so must cut a query's."""
    admitted: dict[str, Treatment] = Field(default_factory=dict)
    """The images with personal numbers that were let in when it was made."""
    made_of: str | None
    """Names the shards that it matches post for post; None once it has been cut down."""
    segments: tuple[str, ...]
    covers: tuple[str, ...] = ()
    tuning: Tuning = Tuning()
    has_gaps: bool = False
    """Damaged segments have been taken out."""


def live_of(snapshot: Snapshot) -> Live:
    if snapshot.live is None:
        raise InputError("the workspace has no index yet; `tuwen run` builds one")
    return snapshot.live


def read_contents(index: Unit) -> Contents:
    return Contents.model_validate(index.manifest.details)


def read_hidden(index: Unit) -> dict[str, set[str]]:
    """For each segment, the stamps of its posts that have since been edited or removed."""
    return {name: set(stamps) for name, stamps in json.loads(index.read(HIDDEN)).items()}
