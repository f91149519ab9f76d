"""An index unit: a model, its segments, and the posts in them that are no longer to be found."""

import json
from collections.abc import Collection, Iterable, Mapping

from corpus.digests import digest
from corpus.indexes import HIDDEN, Contents
from corpus.marks import Marks
from corpus.parquet import read_parquet
from corpus.posts import POSTS
from corpus.snapshots import Live
from corpus.units import Unit
from corpus.workspace import Workspace
from retrieval.segment import Listing

VERSION = 1


def segment_name(contents: Contents, stamps: Iterable[str]) -> str:
    return digest(contents.model, contents.recipe, contents.admitted, sorted(stamps), VERSION)


def versions_in(segment: Unit) -> dict[str, str]:
    """Each post's id, by its stamp."""
    table = read_parquet(segment, POSTS, ["stamp", "id"])
    return dict(zip(table["stamp"].to_pylist(), table["id"].to_pylist(), strict=True))


def count_searchable(
    workspace: Workspace,
    hidden: Mapping[str, Collection[str]],
    marks: Marks,
    held: Collection[str] = (),
) -> dict[str, int]:
    posts = 0
    media: dict[str, set[str]] = {"image": set()}
    for segment, stamps in hidden.items():
        listing = Listing(workspace.segments[segment], stamps)
        listing.hide(marks, held)
        count, checksums = listing.searchable
        posts += count
        for kind, shown in checksums.items():
            media.setdefault(kind, set()).update(shown)
    counts = {kind: len(shown) for kind, shown in media.items()}
    return {"posts": posts, "images": counts.pop("image")} | counts


def commit_index(
    workspace: Workspace, contents: Contents, hidden: Mapping[str, Collection[str]]
) -> Live:
    """`hidden` names the segments, and overrides those of `contents`."""
    details = contents.model_copy(update={"segments": tuple(hidden)}).model_dump(mode="json")
    stamps = {segment: sorted(held) for segment, held in hidden.items()}
    name = digest(details, stamps, VERSION)
    if name not in workspace.indexes:
        counts = count_searchable(workspace, hidden, Marks())
        files = {HIDDEN: json.dumps(stamps).encode()}
        workspace.indexes.commit(name, files, counts, details=details)
    return Live(model=contents.model, index=name)
