"""Takedowns: orders to forget something.

They stand outside the snapshots, so that one can be given while a run holds the workspace, and no
rollback undoes it. Readers hide what a pending one names, until a writer has erased it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import reduce

import pyarrow as pa

from corpus.cache import OCR, caches_in
from corpus.digests import digest
from corpus.marks import Likeness, Marks
from corpus.posts import current_posts
from corpus.records import Document, Post, Storable, url_id
from corpus.snapshots import Snapshot
from corpus.units import find_by_prefix
from corpus.workspace import Workspace, Writer

MARKS = "marks.json"


class Takedown(Document):
    id: str
    at: datetime
    by: tuple[str, ...]
    """The kinds of its marks."""
    note: Storable | None = None
    follows: str | None = None
    """The takedown whose matches it names, so that they stay out under any other name."""


@dataclass
class Matches:
    """What some marks name among the current posts."""

    posts: list[Post] = field(default_factory=list)
    images: dict[str, str] = field(default_factory=dict)
    """Those that are forgotten wherever they are shown: an address by SHA-256."""
    showing_phrase: set[str] = field(default_factory=set)
    """The images of outdated versions included."""

    @property
    def marks(self) -> Marks:
        urls = (url for post in self.posts for url in (post.url, *post.aliases) if url)
        return Marks(
            posts=frozenset({*map(url_id, urls), *(post.id for post in self.posts)}),
            likenesses=frozenset(map(Likeness.of, self.posts)),
            images=frozenset({*self.images, *self.showing_phrase}),
        )


def order_takedown(
    workspace: Workspace, marks: Marks, note: str | None = None, follows: str | None = None
) -> str:
    document = marks.model_dump_json()
    takedown = Takedown(
        id=digest(document, follows),
        at=datetime.now(UTC).replace(microsecond=0),
        by=tuple(kind for kind in Marks.model_fields if getattr(marks, kind)),
        note=note,
        follows=follows,
    )
    details = takedown.model_dump(mode="json")
    workspace.takedowns.commit(takedown.id, {MARKS: document.encode()}, details=details)
    return takedown.id


def list_takedowns(workspace: Workspace) -> list[Takedown]:
    units = (workspace.takedowns[name] for name in workspace.takedowns.committed())
    found = (Takedown.model_validate(unit.manifest.details) for unit in units)
    return sorted(found, key=lambda takedown: (takedown.at, takedown.id))


def pending_takedowns(workspace: Workspace, snapshot: Snapshot) -> set[str]:
    return workspace.takedowns.committed().difference(snapshot.erased)


def read_marks(workspace: Workspace, names: Iterable[str] | None = None) -> Marks:
    """Of some takedowns, or of all."""
    units = workspace.takedowns
    chosen = units.committed() if names is None else names
    return reduce(
        Marks.__or__, (Marks.model_validate_json(units[n].read(MARKS)) for n in chosen), Marks()
    )


def pending_marks(workspace: Workspace, snapshot: Snapshot) -> Marks:
    """What a reader of that snapshot must hide."""
    return read_marks(workspace, pending_takedowns(workspace, snapshot))


def visible_posts(workspace: Workspace, snapshot: Snapshot) -> Iterator[Post]:
    marks = pending_marks(workspace, snapshot)
    return filter(None, map(marks.censor, current_posts(workspace.batches, snapshot.batches)))


def find_matches(workspace: Workspace, snapshot: Snapshot, marks: Marks) -> Matches:
    matches = Matches()
    for cache in caches_in(workspace.store, OCR) if marks.phrases else ():
        for keys, values in map(cache.read_unit, cache.units.committed()):
            matches.showing_phrase.update(_showing(marks, keys, values))
    named = marks.images | matches.showing_phrase
    for post in current_posts(workspace.batches, snapshot.batches):
        if marks.censor(post) is None:
            matches.posts.append(post)
        for item in post.media:
            if item.sha256 in named or (post.url and marks.names_url(item.url)):
                matches.images[item.sha256] = item.url
    if matches.posts or matches.images:  # with their copies, and posts that were only that image
        wider = marks | matches.marks
        posts = current_posts(workspace.batches, snapshot.batches)
        matches.posts = [post for post in posts if wider.censor(post) is None]
    return matches


def pin_matches(workspace: Workspace, snapshot: Snapshot, takedown: str) -> Matches:
    matches = find_matches(workspace, snapshot, read_marks(workspace, [takedown]))
    if marks := matches.marks:
        order_takedown(workspace, marks, follows=takedown)
    return matches


def screen_writing(workspace: Workspace, read: Iterable[tuple[list[str], pa.Array]]) -> None:
    """Take down newly read images that show a forgotten phrase."""
    orders: Mapping[str, Marks] = {
        takedown.id: read_marks(workspace, [takedown.id])
        for takedown in list_takedowns(workspace)
        if "phrases" in takedown.by
    }
    for keys, values in read if orders else ():
        for name, marks in orders.items():
            if shown := frozenset(_showing(marks, keys, values)):
                order_takedown(workspace, Marks(images=shown), follows=name)


def lift_takedown(writer: Writer, prefix: str) -> str:
    """What it named may come in again; what was erased does not return by itself."""
    takedowns = list_takedowns(writer.workspace)
    ordered = (item.id for item in takedowns if not item.follows)
    chosen = find_by_prefix(ordered, prefix, "--lift", "takedown")
    names = [*(item.id for item in takedowns if item.follows == chosen), chosen]
    writer.publish(erased=tuple(name for name in writer.snapshot.erased if name not in names))
    for name in names:
        writer.workspace.takedowns.delete(name)
    return chosen


def _showing(marks: Marks, keys: list[str], lines: pa.Array) -> Iterator[str]:
    for key, writing in zip(keys, lines.to_pylist(), strict=True):
        if marks.has_phrase_of("\n".join(line["text"] for line in writing)):
            yield key
