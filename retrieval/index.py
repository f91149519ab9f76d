"""An index unit: a model, its segments, and the posts in them that are no longer to be found."""

import json
from collections.abc import Collection, Iterable, Mapping

from corpus.digests import digest
from corpus.indexes import HIDDEN, Contents
from corpus.parquet import read_parquet
from corpus.posts import POSTS
from corpus.snapshots import Live
from corpus.units import Unit
from corpus.workspace import Workspace
from retrieval.segment import Listing

VERSION = 1


def segment_name(model: str, recipe: str, stamps: Iterable[str]) -> str:
    return digest(model, recipe, sorted(stamps), VERSION)


def versions_in(segment: Unit) -> dict[str, str]:
    """Each post's id, by its stamp."""
    table = read_parquet(segment, POSTS, ["stamp", "id"])
    return dict(zip(table["stamp"].to_pylist(), table["id"].to_pylist(), strict=True))


def commit_index(
    workspace: Workspace, contents: Contents, hidden: Mapping[str, Collection[str]]
) -> Live:
    """`hidden` names the segments, and overrides those of `contents`."""
    details = contents.model_copy(update={"segments": tuple(hidden)}).model_dump(mode="json")
    stamps = {segment: sorted(held) for segment, held in hidden.items()}
    posts = 0
    images: set[str] = set()
    for segment, held in hidden.items():
        count, checksums = Listing(workspace.segments[segment], held).searchable
        posts += count
        images |= checksums
    name = digest(details, stamps, VERSION)
    counts = {"posts": posts, "images": len(images)}
    workspace.indexes.commit(name, {HIDDEN: json.dumps(stamps).encode()}, counts, details=details)
    return Live(model=contents.model, index=name)
