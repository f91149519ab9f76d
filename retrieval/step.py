"""The `index` step. New shards rebuild only the last segment and those whose posts they replace."""

from collections.abc import Iterable, Iterator

from corpus import progress
from corpus.digests import digest
from corpus.errors import InputError
from corpus.indexes import Contents
from corpus.parquet import read_parquet
from corpus.posts import with_outdated
from corpus.units import Tally
from corpus.workspace import Live, Writer
from modeling.vectors import wanted_vectors
from retrieval.segment import IMAGES, Part, commit_segment

VERSION = 1
SEGMENT_ROWS = 32_768


def build_index(writer: Writer) -> Tally:
    workspace, snapshot = writer.workspace, writer.snapshot
    model, vectors = wanted_vectors(snapshot)
    name = digest(list(vectors.values()), VERSION)
    if name in workspace.indexes:
        tally = Tally(reused=1)
    else:
        if missing := set(vectors.values()) - workspace.vectors.committed():
            raise InputError(f"{len(missing)} shard(s) have no vectors; run `tuwen embed` first")
        tally = _build(writer, name, model, vectors)
    live = Live(model=model, index=name)
    is_new_model = snapshot.live is not None and snapshot.live.model != model
    writer.publish(live=live, rollback=snapshot.live if is_new_model else snapshot.rollback)
    return tally


def _build(writer: Writer, name: str, model: str, vectors: dict[str, str]) -> Tally:
    workspace = writer.workspace
    parts = (
        Part(shard, workspace.vectors[vectors[shard.name]], outdated)
        for shard, outdated in with_outdated(workspace.shards, list(vectors))
    )
    wanted = {
        digest([(part.vectors.name, sorted(part.outdated)) for part in run], VERSION): run
        for run in _runs(parts)
    }
    pending = wanted.keys() - workspace.segments.committed()
    with progress.bar("index: segments", len(pending)) as advance:
        for segment in pending:
            commit_segment(workspace.segments, segment, wanted[segment])
            advance(1)
    segments = [workspace.segments[segment] for segment in wanted]
    images = {
        key
        for unit in segments
        for key in read_parquet(unit, IMAGES, ["sha256"])["sha256"].to_pylist()
    }
    counts = {
        "posts": sum(unit.manifest.counts["posts"] for unit in segments),
        "images": len(images),
    }
    contents = Contents(model=model, shards=tuple(vectors), segments=tuple(wanted))
    workspace.indexes.commit(name, {}, counts, details=contents.model_dump(mode="json"))
    return Tally(made=len(pending) + 1, reused=len(wanted) - len(pending))


def _runs(parts: Iterable[Part]) -> Iterator[list[Part]]:
    run: list[Part] = []
    rows = 0
    for part in parts:
        run.append(part)
        rows += sum(part.vectors.manifest.counts.values())
        if rows >= SEGMENT_ROWS:
            yield run
            run, rows = [], 0
    if run:
        yield run
