"""An index unit: a model, its segments, and the posts in them that are no longer to be found."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from corpus.digests import digest
from corpus.indexes import HIDDEN, Contents
from corpus.mapping import map_arrow
from corpus.marks import Marks
from corpus.snapshots import Live
from corpus.units import Unit
from corpus.workspace import Workspace
from retrieval.covers import attach_cover
from retrieval.segment import SEGMENT_POSTS, SPACES, Segment

VERSION = 1


def segment_name(contents: Contents, stamps: Iterable[str]) -> str:
    return digest(contents.model, contents.recipe, contents.admitted, sorted(stamps), VERSION)


def stamps_in(segment: Unit) -> set[str]:
    return set(map_arrow(segment, SEGMENT_POSTS)["stamp"].to_pylist())


def open_segments(
    workspace: Workspace,
    hidden: Mapping[str, Collection[str]],
    marks: Marks | None = None,
    held: Collection[str] = (),
    covers: Iterable[str] = (),
) -> list[Segment]:
    """`hidden` names them, each with the stamps of its outdated posts."""
    segments = {name: Segment(workspace.segments[name], stamps) for name, stamps in hidden.items()}
    for segment in segments.values():
        segment.hide(marks or Marks(), held)
    for name in covers:
        attach_cover(workspace.covers[name], segments)
    return list(segments.values())


def count_searchable(segments: Sequence[Segment]) -> dict[str, int]:
    counts = {"posts": sum(int(segment.shown_posts.sum()) for segment in segments), "images": 0}
    for space in SPACES:
        shown = (one.shown_checksums(space) for one in segments if space in one.galleries)
        if chunks := [chunk for checksums in shown for chunk in checksums.chunks]:
            count = pc.count_distinct(pa.chunked_array(chunks)).as_py()
            counts["images" if space == "image" else space] = count
    return counts


def commit_index(
    workspace: Workspace, contents: Contents, hidden: Mapping[str, Collection[str]]
) -> Live:
    """`hidden` names the segments, and overrides those of `contents`."""
    details = contents.model_copy(update={"segments": tuple(hidden)}).model_dump(mode="json")
    stamps = {segment: sorted(held) for segment, held in hidden.items()}
    name = digest(details, stamps, VERSION)
    if name not in workspace.indexes:
        counts = count_searchable(open_segments(workspace, hidden))
        files = {HIDDEN: json.dumps(stamps).encode()}
        workspace.indexes.commit(name, files, counts, details=details)
    return Live(model=contents.model, index=name)
