"""A cover: the inverted lists of some large segments, whose rows it numbers through.

One set of lists is searched several times faster than one for each segment. A segment without a
cover is searched exactly, so a cover can be dropped and remade at any time.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from corpus import progress
from corpus.digests import digest
from corpus.mapping import map_file
from corpus.units import Unit
from corpus.workspace import Workspace
from retrieval.gallery import MIN_APPROXIMATE_ROWS, Gallery, Listed, Name
from retrieval.segment import Segment, is_small

VERSION = 1
SEGMENTS_PER_COVER = 8


def sound_covers(
    workspace: Workspace, covers: Sequence[str], segments: Collection[str]
) -> tuple[str, ...]:
    """Those that hold nothing of any other segment."""
    return tuple(name for name in covers if set(_members(workspace.covers[name])) <= {*segments})


def cover(
    workspace: Workspace, covers: Sequence[str], segments: Collection[str]
) -> tuple[str, ...]:
    """The sound ones of `covers`, and new ones for the large segments that are left."""
    kept = sound_covers(workspace, covers, segments)
    covered = {member for name in kept for member in _members(workspace.covers[name])}
    units = [workspace.segments[name] for name in segments if name not in covered]
    large = [unit for unit in units if unit.manifest.details["is_compressed"]]
    # A segment that will soon be merged would take the lists of all the others with it.
    groups = [[unit] for unit in large if is_small(unit.manifest.counts["rows"])]
    full = [unit for unit in large if not is_small(unit.manifest.counts["rows"])]
    size = SEGMENTS_PER_COVER
    groups += (full[start : start + size] for start in range(0, len(full), size))
    return (*kept, *(_commit_cover(workspace, group) for group in groups))


def attach_cover(unit: Unit, segments: Mapping[str, Segment]) -> None:
    from retrieval.neighbours import Neighbours  # a small index does without faiss

    for name, galleries in _galleries([segments[member] for member in _members(unit)]):
        neighbours, start = Neighbours(map_file(unit, f"{name}.faiss")), 0
        for gallery in galleries:
            gallery.listed = Listed(neighbours, start)
            start += len(gallery)


def _commit_cover(workspace: Workspace, members: Sequence[Unit]) -> str:
    from retrieval.neighbours import build_neighbours

    # By their files, since a segment that is made again may differ in its compression.
    name = digest([(unit.name, unit.manifest.model_dump()) for unit in members], VERSION)
    if name not in workspace.covers:
        with progress.bar("index: inverted lists"):
            files = {
                f"{name}.faiss": build_neighbours([gallery.vectors for gallery in galleries])
                for name, galleries in _galleries(list(map(Segment, members)))
            }
        workspace.covers.commit(name, files, details={"segments": [unit.name for unit in members]})
    return name


def _members(unit: Unit) -> list[str]:
    return list(unit.manifest.details["segments"])


def _galleries(segments: Sequence[Segment]) -> Iterator[tuple[Name, list[Gallery]]]:
    """Of each modality that has rows enough for lists."""
    every = [one for segment in segments for one in (segment.texts, *segment.galleries.values())]
    for name in dict.fromkeys(gallery.name for gallery in every):
        own = [gallery for gallery in every if gallery.name == name]
        if sum(map(len, own)) >= MIN_APPROXIMATE_ROWS:
            yield name, own
