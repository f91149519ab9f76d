"""What a workspace holds, how much of it is searchable, and what is left to do."""

from collections import Counter
from collections.abc import Iterator
from datetime import date

from corpus.claims import living_claims
from corpus.dictionary import dictionary_name, load_dictionary
from corpus.errors import InputError
from corpus.indexes import Tuning, read_contents, read_hidden
from corpus.lease import LEASES
from corpus.marks import Marks
from corpus.posts import current_rows
from corpus.records import OTHER_KINDS, Document, SetAside
from corpus.reports import Standing, read_standings
from corpus.set_aside import set_aside_in
from corpus.settings import Settings, TrainSettings
from corpus.shards import TARS, TUPLES, Shard
from corpus.snapshots import Snapshot, describe_changes
from corpus.takedowns import Takedown, list_takedowns, pending_marks, read_marks, visible_posts
from corpus.workspace import Workspace
from tuwen.census import Census
from tuwen.health import SourceStatus, source_statuses
from tuwen.held import PersonalImage, personal_images


class BatchStatus(Document):
    id: str
    posts: int
    """The current ones."""
    since: date | None
    until: date | None
    is_prepared: bool


class Progress(Document):
    done: int
    to_do: int


class TakedownStatus(Takedown):
    is_erased: bool


class Status(Document):
    workspace: str
    posts: int
    images: int
    other_media: dict[str, int]
    """By kind."""
    indexed_posts: int
    indexed_images: int
    indexed_other_media: dict[str, int]
    set_aside: list[SetAside]
    held: list[PersonalImage]
    released: list[PersonalImage]
    sources: list[SourceStatus]
    steps: dict[str, Progress]
    stale: list[str]
    """Settings that differ from those that the shards or the model were made with."""
    problems: list[str]
    """`status --check` fails if there are any."""
    writer: str | None
    model: str | None
    model_summary: str | None
    index_tuning: Tuning | None
    rollback: str | None
    flagged_models: list[str]
    takedowns: list[TakedownStatus]
    batches: list[BatchStatus]
    shards: list[str]
    """The tar files that `prepare` last made."""
    clip_shards: dict[str, list[str]]
    """Those of the other media, by kind."""


def read_status(workspace: Workspace, settings: Settings) -> Status:
    with workspace.reading() as snapshot:
        return _status(workspace, snapshot, settings)


def _status(workspace: Workspace, snapshot: Snapshot, settings: Settings) -> Status:
    columns = ("source", "url", "published", "media")
    rows = current_rows(workspace.batches, snapshot.batches, *columns)
    census = Census(rows, snapshot.screening.found)
    batches = list(_batches(snapshot, census))
    if marks := pending_marks(workspace, snapshot):
        rows = (post.to_fields() for post in visible_posts(workspace, snapshot))
        census = Census(rows, snapshot.screening.found)
    newest = {source: span.until for source, span in census.sources.items() if span.until}
    standings = _standings(workspace, settings)
    counts = Counter({source: span.posts for source, span in census.sources.items()})
    sources = list(source_statuses(standings, settings, counts, newest))
    set_aside = [record for item in standings.values() if item for record in item.report.set_aside]
    set_aside += set_aside_in(workspace.shards, snapshot.shards)
    set_aside += _not_embedded(workspace, snapshot)
    problems = [f"source {item.name}: {problem}" for item in sources for problem in item.problems]
    problems += (f"{unit} is damaged; `tuwen run` repairs it" for unit in workspace.noted_damage())
    problems += ["a takedown is hidden but not yet erased; `tuwen gc` finishes it"] * bool(marks)
    live = snapshot.live
    indexed = _indexed(workspace, snapshot, marks)
    kinds = census.media
    shards = list(map(Shard, workspace.shards.each(snapshot.shards)))
    return Status(
        workspace=workspace.location,
        posts=counts.total(),
        images=kinds.pop("image", 0),
        other_media=dict(sorted(kinds.items())),
        indexed_posts=indexed.get("posts", 0),
        indexed_images=indexed.get("images", 0),
        indexed_other_media={kind: indexed[kind] for kind in OTHER_KINDS if indexed.get(kind)},
        set_aside=[record for record in set_aside if not marks.is_mentioned_in(record.reason)],
        held=personal_images(snapshot, census.notable, snapshot.screening.held),
        released=personal_images(snapshot, census.notable, snapshot.screening.released),
        sources=sources,
        steps=_steps(workspace, snapshot),
        stale=list(_stale(workspace, snapshot, settings)),
        problems=problems,
        writer=next(map(str, living_claims(workspace.store, LEASES)), None),
        model=live and live.model,
        model_summary=live and workspace.models[live.model].manifest.details["summary"],
        index_tuning=live and read_contents(workspace.indexes[live.index]).tuning,
        rollback=snapshot.rollback and snapshot.rollback.model,
        flagged_models=sorted(snapshot.models.intersection(snapshot.flagged)),
        takedowns=[
            TakedownStatus(**dict(item), is_erased=item.id in snapshot.erased)
            for item in list_takedowns(workspace)
            if not item.follows
        ],
        batches=batches,
        shards=[shard.unit.url(TUPLES) for shard in shards],
        clip_shards={
            kind: urls
            for kind in OTHER_KINDS
            if (urls := [s.unit.url(TARS[kind]) for s in shards if kind in s.clip_kinds])
        },
    )


def _not_embedded(workspace: Workspace, snapshot: Snapshot) -> list[SetAside]:
    """Images with other bands than the model reads."""
    if not (
        snapshot.accepted and workspace.models[snapshot.accepted].manifest.details.get("transition")
    ):
        return []
    units, committed = workspace.vectors, workspace.vectors.committed()
    names = snapshot.vectors(snapshot.accepted).items()
    vectors = {shard: units[name] for shard, name in names if name in committed}
    return set_aside_in(workspace.shards, snapshot.shards, vectors)


def _indexed(workspace: Workspace, snapshot: Snapshot, hiding: Marks) -> dict[str, int]:
    if snapshot.live is None:
        return {}
    index, held = workspace.indexes[snapshot.live.index], snapshot.screening.held
    if not (hiding or (held and read_contents(index).made_of != snapshot.shards_name)):
        return index.manifest.counts
    from retrieval.index import count_searchable, open_segments

    return count_searchable(open_segments(workspace, read_hidden(index), hiding, held))


def _standings(workspace: Workspace, settings: Settings) -> dict[str, Standing | None]:
    known = {standing.report.name: standing for standing in read_standings(workspace)}
    untried = [source for source in settings.sources if source.name not in known]
    marks = read_marks(workspace, None if untried else ())
    return dict.fromkeys(source.name for source in untried if marks.allows(source)) | known


def _batches(snapshot: Snapshot, census: Census) -> Iterator[BatchStatus]:
    prepared = set(snapshot.prepared)
    for name in snapshot.batches:
        yield BatchStatus(id=name, is_prepared=name in prepared, **vars(census.batches[name]))


def _steps(workspace: Workspace, snapshot: Snapshot) -> dict[str, Progress]:
    """In batches, except for the one model and the one index."""
    total, prepared = len(snapshot.batches), len(snapshot.shards)
    vectors = snapshot.vectors(snapshot.accepted).values() if snapshot.accepted else ()
    embedded = len(workspace.vectors.committed().intersection(vectors))
    index = read_contents(workspace.indexes[snapshot.live.index]) if snapshot.live else None
    current = (snapshot.accepted, snapshot.shards_name)
    indexed = int(
        index is not None and (index.model, index.made_of) == current and prepared == total
    )
    trained = int(snapshot.trained is not None)
    return {
        "prepare": Progress(done=prepared, to_do=total - prepared),
        "train": Progress(done=trained, to_do=1 - trained),
        "embed": Progress(done=embedded, to_do=total - embedded),
        "index": Progress(done=indexed, to_do=1 - indexed),
    }


def _stale(workspace: Workspace, snapshot: Snapshot, settings: Settings) -> Iterator[str]:
    """Weights are not compared, which takes too long; `run --dry-run` does that."""
    if recipe := snapshot.recipe:
        ocr = (recipe.ocr or "on") if settings.ocr.enabled else None
        wanted: dict[str, object] = {"shards": settings.shards, "ocr": ocr}
        wanted |= {"frames": settings.media.frames, "sound_tracks": settings.media.sound_tracks}
        try:
            wanted["dictionary"] = dictionary_name(load_dictionary(settings.words.dictionary))
        except InputError as error:
            yield str(error)
        yield from recipe.model_copy(update=wanted).changes_since(recipe)
        privacy = snapshot.screening.settings.model_dump()
        yield from describe_changes("privacy", privacy, settings.privacy.model_dump())
    if snapshot.trained:
        then = TrainSettings(**workspace.models[snapshot.trained].manifest.details["settings"])
        yield from describe_changes("train", then.shaping, settings.train.shaping)
