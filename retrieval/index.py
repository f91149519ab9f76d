"""An index unit: a model, its segments, and the posts in them that are no longer to be found."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from corpus.digests import digest
from corpus.indexes import HIDDEN, Contents
from corpus.keys import DistinctKeys, Keys, to_keys
from corpus.marks import Marks
from corpus.snapshots import Live
from corpus.units import Unit
from corpus.workspace import Workspace
from modeling.engine import Ints
from modeling.transition import Space
from retrieval.covers import attach_cover
from retrieval.segment import MEDIA_KEYS, STAMPS, Segment, marked, media_rows, read_keys, read_links

VERSION = 2

Shown = tuple[Ints, Mapping[Space, range], Keys]
"""Of a segment: the links that are not hidden, and its media's rows and keys."""


def segment_name(contents: Contents, stamps: Iterable[str]) -> str:
    return digest(contents.model, contents.recipe, contents.admitted, sorted(stamps), VERSION)


def stamps_in(segment: Unit) -> Keys:
    return read_keys(segment, STAMPS)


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
    return _count((one.links, one.rows, one.media_keys) for one in segments)


def _count(segments: Iterable[Shown]) -> dict[str, int]:
    posts, media = 0, defaultdict[str, DistinctKeys](DistinctKeys)
    for links, rows, keys in segments:
        posts += len(np.unique(links[0]))
        is_shown = marked(links[2], len(keys))
        for space, own in rows.items():
            if len(shown := keys[own.start : own.stop][is_shown[own.start : own.stop]]):
                media["images" if space == "image" else space].add(shown)
    return {"posts": posts, "images": 0} | {name: own.count for name, own in media.items()}


def _shown(segment: Unit, hidden: Collection[str]) -> Shown:
    """Without opening it."""
    links = read_links(segment)
    links = links[:, ~np.isin(stamps_in(segment), to_keys(hidden))[links[0]]]
    return links, media_rows(segment), read_keys(segment, MEDIA_KEYS)


def commit_index(
    workspace: Workspace, contents: Contents, hidden: Mapping[str, Collection[str]]
) -> Live:
    """`hidden` names the segments, and overrides those of `contents`."""
    details = contents.model_copy(update={"segments": tuple(hidden)}).model_dump(mode="json")
    stamps = {segment: sorted(held) for segment, held in hidden.items()}
    name = digest(details, stamps, VERSION)
    if name not in workspace.indexes:
        counts = _count(_shown(workspace.segments[one], hidden[one]) for one in hidden)
        files = {HIDDEN: json.dumps(stamps).encode()}
        workspace.indexes.commit(name, files, counts, details=details)
    return Live(model=contents.model, index=name)
