"""The `index` step. New posts make a new segment; edited and removed ones are hidden in theirs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from corpus import progress
from corpus.digests import digest
from corpus.errors import InputError
from corpus.indexes import Contents, Tuning, read_contents
from corpus.settings import IndexSettings
from corpus.snapshots import VECTORS_VERSION, Snapshot
from corpus.units import Tally, Units
from corpus.workspace import Workspace, Writer
from retrieval.assembly import Piece, commit_segment
from retrieval.covers import cover
from retrieval.index import VERSION, commit_index, open_segments
from retrieval.layout import Run, lay_out
from retrieval.reader import Reader
from retrieval.tuning import tune


@dataclass(frozen=True)
class BuildSegment:
    workspace: Workspace
    name: str
    stamps: Run
    vectors: dict[str, str]
    """Of each of those shards."""

    @property
    def target(self) -> tuple[Units, str]:
        return self.workspace.segments, self.name

    def run(self) -> None:
        shards, vectors = self.workspace.shards, self.workspace.vectors
        pieces = [
            Piece.of_shard(shards[shard], vectors[self.vectors[shard]], stamps)
            for shard, stamps in self.stamps.items()
        ]
        commit_segment(*self.target, pieces)


def build_here(segments: Sequence[BuildSegment]) -> None:
    with progress.bar("index: segments", len(segments)) as advance:
        for segment in segments:
            segment.run()
            advance(1)


def build_index(
    writer: Writer,
    model: str,
    settings: IndexSettings,
    build: Callable[[Sequence[BuildSegment]], None] = build_here,
) -> Tally:
    workspace, snapshot = writer.workspace, writer.snapshot
    wanted = wanted_contents(snapshot, model)
    base = base_for(workspace, snapshot, wanted)
    if is_up_to_date(base, wanted, settings):
        return Tally(reused=1)
    vectors = snapshot.vectors(model)
    if missing := set(vectors.values()) - workspace.vectors.committed():
        raise InputError(f"{len(missing)} shard(s) have no vectors; run `tuwen embed` first")
    layout = lay_out(workspace, wanted, base, workspace.shards, snapshot.shards)
    committed = workspace.segments.committed()
    pending = [
        BuildSegment(workspace, name, run, {shard: vectors[shard] for shard in run})
        for name, run in layout.new.items()
        if name not in committed
    ]
    build(pending)
    posts = sum(len(stamps) for segment in pending for stamps in segment.stamps.values())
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
