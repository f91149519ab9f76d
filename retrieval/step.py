"""The `index` step. New posts make a new segment; edited and removed ones are hidden in theirs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from corpus import progress
from corpus.digests import digest
from corpus.errors import InputError
from corpus.indexes import Contents, Tuning, read_contents
from corpus.posts import current_rows
from corpus.settings import IndexSettings
from corpus.snapshots import VECTORS_VERSION, Snapshot
from corpus.units import Tally
from corpus.workspace import Workspace, Writer
from retrieval.assembly import EXACT_ROWS, Piece, commit_segment
from retrieval.covers import cover
from retrieval.index import VERSION, commit_index, open_segments, segment_name, stamps_in
from retrieval.reader import Reader
from retrieval.segment import POST_ROWS, SEGMENT_ROWS, Segment, is_small
from retrieval.tuning import tune

SMALL_SEGMENTS = 8

Run = dict[str, set[str]]
"""The stamps of a segment's posts, by the unit that holds them."""


class Layout(NamedTuple):
    kept: dict[str, set[str]]
    """Segments of the live index, each with the stamps that it hides."""
    new: dict[str, Run]
    merged: int
    """Live segments that were too small or too much outdated to keep, or that a release alters."""
    has_large: bool
    """Whether a new segment will need a cover."""


def build_index(writer: Writer, model: str, settings: IndexSettings) -> Tally:
    workspace, snapshot = writer.workspace, writer.snapshot
    wanted = wanted_contents(snapshot, model)
    base = base_for(workspace, snapshot, wanted)
    if is_up_to_date(base, wanted, settings):
        return Tally(reused=1)
    vectors = snapshot.vectors(model)
    if missing := set(vectors.values()) - workspace.vectors.committed():
        raise InputError(f"{len(missing)} shard(s) have no vectors; run `tuwen embed` first")
    rows = current_rows(workspace.shards, snapshot.shards, "stamp", "pairs")
    layout = lay_out(workspace, wanted, base, rows)
    pending = layout.new.keys() - workspace.segments.committed()
    posts = 0
    with progress.bar("index: segments", len(pending)) as advance:
        for name in pending:
            pieces = [
                Piece.of_shard(workspace.shards[shard], workspace.vectors[vectors[shard]], stamps)
                for shard, stamps in layout.new[name].items()
            ]
            commit_segment(workspace.segments, name, pieces)
            posts += sum(len(piece.posts) for piece in pieces)
            advance(1)
    hidden = layout.kept | {name: set[str]() for name in layout.new}
    live = commit_index(workspace, tuned(workspace, wanted, hidden, base, settings.recall), hidden)
    is_new_model = snapshot.live is not None and snapshot.live.model != model
    writer.publish(live=live, rollback=snapshot.live if is_new_model else snapshot.rollback)
    return Tally(made=len(pending) + 1, reused=len(hidden) - len(pending), posts=posts)


def is_up_to_date(base: Contents | None, wanted: Contents, settings: IndexSettings) -> bool:
    return bool(base and (base.made_of, base.tuning.target) == (wanted.made_of, settings.recall))


def tuned(
    workspace: Workspace,
    wanted: Contents,
    hidden: Mapping[str, set[str]],
    base: Contents | None,
    target: float,
) -> Contents:
    """With its covers. Small segments are searched exactly, so they need no new tuning."""
    covers = cover(workspace, base.covers if base else (), hidden) if target < 1 else ()
    tuning = Tuning(target=target)
    if base and (base.tuning.target, base.covers) == (target, covers):
        tuning = base.tuning
    elif covers:
        segments = open_segments(workspace, hidden, covers=covers)
        with progress.bar("index: tune to the recall target"):
            effort, recalls = tune(Reader(segments, workspace.models[wanted.model]), target)
        if effort is None:
            progress.note(f"approximate search missed index.recall = {target}, so search is exact")
        tuning = Tuning(target=target, effort=effort, recalls=recalls)
    return wanted.model_copy(update={"covers": covers, "tuning": tuning})


def wanted_contents(snapshot: Snapshot, model: str) -> Contents:
    assert snapshot.recipe
    recipe = digest(snapshot.recipe.name, VECTORS_VERSION, VERSION, snapshot.crashes.retries)
    return Contents(
        model=model,
        recipe=recipe,
        dictionary=snapshot.recipe.dictionary,
        admitted=snapshot.screening.admitted,
        made_of=snapshot.shards_name,
        segments=(),
    )


def base_for(workspace: Workspace, snapshot: Snapshot, wanted: Contents) -> Contents | None:
    """The live index, if its vectors are those that the wanted one would have."""
    live = read_contents(workspace.indexes[snapshot.live.index]) if snapshot.live else None
    return live if live and (live.model, live.recipe) == (wanted.model, wanted.recipe) else None


def lay_out(
    workspace: Workspace, wanted: Contents, base: Contents | None, rows: Iterable[Mapping[str, Any]]
) -> Layout:
    """`rows` are those of the current posts."""
    current = {row["stamp"]: row for row in rows}
    missing = set(current)
    shown: dict[str, set[str]] = {}
    hidden: dict[str, set[str]] = {}
    for name in base.segments if base else ():
        held = stamps_in(workspace.segments[name])
        shown[name], hidden[name] = held & missing, held - missing
        missing -= held

    def size(stamps: Iterable[str]) -> int:
        return sum(POST_ROWS + current[stamp]["pairs"] for stamp in stamps)

    small = {name for name in shown if is_small(size(shown[name]))}
    dropped = small if len(small) >= SMALL_SEGMENTS else set()
    dropped |= {name for name in shown if len(hidden[name]) > len(shown[name])}
    if base and (treated := {key for key, _ in base.admitted.items() ^ wanted.admitted.items()}):
        dropped |= {name for name in shown if Segment(workspace.segments[name]).mentions(treated)}
    missing.update(*(shown[name] for name in dropped))
    by_unit: Run = defaultdict(set)
    for stamp in reversed(current):
        if stamp in missing:
            by_unit[current[stamp]["unit"]].add(stamp)
    runs = _runs({unit: size(stamps) for unit, stamps in by_unit.items()})
    new = {
        segment_name(wanted, (s for unit in run for s in by_unit[unit])): {
            unit: by_unit[unit] for unit in run
        }
        for run in runs
    }
    kept = {name: hidden[name] for name in hidden if name not in dropped}
    has_large = any(sum(map(size, run.values())) > EXACT_ROWS for run in new.values())
    return Layout(kept, new, len(dropped), has_large)


def _runs(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    run: list[str] = []
    for unit in sizes:
        run.append(unit)
        if sum(map(sizes.__getitem__, run)) >= SEGMENT_ROWS:
            yield run
            run = []
    if run:
        yield run
