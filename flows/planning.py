"""`--dry-run`: which units each step would make, and why. This changes nothing."""

import math
from collections.abc import Iterable
from contextlib import nullcontext

from corpus import batches as limits
from corpus.batches import BatchWriter, current_versions, versions_on_disk
from corpus.erasure import unmasked_batches
from corpus.errors import InputError
from corpus.keys import DistinctKeys, to_keys
from corpus.posts import current_rows
from corpus.records import CLIPS, Document, Kind
from corpus.renames import due_renames
from corpus.rewriting import batches_to_compact
from corpus.selection import Selection
from corpus.settings import Settings
from corpus.snapshots import Snapshot, describe_changes
from corpus.surveys import clip_kinds
from corpus.takedowns import pending_takedowns
from corpus.workspace import Workspace
from flows.steps import allowed_sources, model_to_backfill
from modeling.retraining import Size, backbone_for, corpus_size, reasons_to_train
from pipelines.importing.step import Import
from pipelines.prepare import Preparation
from pipelines.sharding import Sharding
from retrieval.layout import lay_out
from retrieval.step import base_for, is_up_to_date, wanted_contents

NEW_MODEL = "a new model, if the gate accepts it"


class Work(Document):
    unit: str
    why: str


class StepPlan(Document):
    made: int
    reused: int
    units: list[Work]
    notes: list[str]


class Planner:
    """Each step's method also moves `snapshot` on to what that step would publish."""

    def __init__(self, workspace: Workspace, snapshot: Snapshot, settings: Settings) -> None:
        self.workspace = workspace
        self.snapshot = snapshot
        self.settings = settings
        self.steps: dict[str, StepPlan] = {}
        self._imported = Size(0, 0)
        self._imported_clips: set[Kind] = set()
        self._new_batches = self._small_batches = 0
        self._unnamed_shards: list[str] = []
        """Why each is made. They are named by batches that do not exist yet."""
        self._batches_with_shards = _among(snapshot.batches, snapshot.prepared)
        self._is_rewritten = False
        """A batch is split or masked, which gives a segment that cannot be told yet."""
        self._names_segments = True
        self._trains = False

    def upkeep(self) -> bool:
        """Whether the later steps can be told."""
        if damaged := self.workspace.noted_damage():
            work = [Work(unit=unit, why="it is damaged") for unit in damaged]
            self._plan("repair", work, notes=["the rest can be told only after the repair"])
        if pending := pending_takedowns(self.workspace, self.snapshot):
            self._plan("erase", [], notes=[f"{len(pending)} takedown(s) are carried out first"])
        return not damaged

    def rename(self) -> bool:
        """Whether the later steps can be told."""
        if renames := due_renames(self.workspace, self.settings):
            notes = [f"the posts of {old} move to {new}" for old, new in renames.items()]
            self._plan("rename", [], notes=[*notes, "the rest can be told only after that"])
        return not renames

    def crawl(self, full: bool = False) -> None:
        from crawler.forecast import describe_crawl

        known = current_versions(self.workspace.batches, self.snapshot.batches)
        notes = [
            describe_crawl(self.workspace, source, self.settings, known, full)
            for source in allowed_sources(self.workspace, self.settings)
            if source.urls
        ]
        notes.append("what it finds is not counted below")
        self._plan("crawl", [], len(self.snapshot.batches), notes)

    def import_(self) -> None:
        known = versions_on_disk(self.workspace.batches, self.snapshot.batches)
        work, notes, mask = [], [], self.settings.privacy.mask
        for source in allowed_sources(self.workspace, self.settings):
            if isinstance(source.path, str):
                notes.append(f"{source.name} would be downloaded; its posts are not counted")
                continue
            idle = BatchWriter(self.workspace.batches, known, lambda _: None)
            try:
                news = Import(self.workspace, source, idle, mask).news() if source.path else ()
                pairs, clips = [], 0
                for post in news:
                    pairs.append(post.pairs)
                    clips += sum(item.kind in CLIPS for item in post.media)
                    self._imported_clips.update(filter(post.media_of, CLIPS))
            except (InputError, OSError) as error:
                notes.append(f"{source.name} would fail: {error}")
                continue
            why = f"{source.name} has {len(pairs)} new or edited post(s)"
            batches = max(len(pairs) / limits.MAX_POSTS, clips / limits.MAX_CLIPS)
            work += [Work(unit="batches/new", why=why)] * math.ceil(batches)
            self._small_batches += 0 < batches % 1 < 0.5
            self._imported = Size(
                self._imported.posts + len(pairs), self._imported.pairs + sum(pairs)
            )
        self._new_batches = len(work)
        self._plan("import", work, len(self.snapshot.batches), notes)

    def retry_crashed(self) -> None:
        if count := len(self.snapshot.crashes.reasons):
            note = f"{count} record(s) are tried again, which remakes their shards and the index"
            self._plan("retry", [], notes=[note, "that work is not counted below"])

    def prepare(self, selection: Selection | None = None) -> None:
        units, before = self.workspace.batches, self.snapshot
        preparation = Preparation.of(self.settings)
        wanted, merged = list(before.batches), []
        if selection:
            whole, mixed = selection.choose(units, wanted, before.prepared)
            wanted = _among(wanted, [*before.prepared, *whole])
            self._unnamed_shards = [f"the period takes part of batch {name}" for name in mixed]
            self._is_rewritten = bool(mixed)
        elif merged := batches_to_compact(units, wanted, coming=self._small_batches):
            why = f"{len(merged) + self._small_batches} small batches are compacted"
            full = self._new_batches - self._small_batches
            self._unnamed_shards = [why] + ["its batch is new"] * full
        else:
            self._unnamed_shards = ["its batch is new"] * self._new_batches
        kept = _among(wanted, set(wanted).difference(merged))
        if preparation.privacy.mask and (unmasked := unmasked_batches(units, before, kept)):
            self._is_rewritten, self._names_segments = True, False
            self._unnamed_shards += (f"batch {name} is masked first" for name in unmasked)
            kept = _among(kept, set(kept).difference(unmasked))
        coming = preparation.applied_to(before).model_copy(update={"prepared": tuple(wanted)})
        sharding = Sharding(self.workspace, before, coming)
        unread = sharding.screen_from_cache()
        if unread and not preparation.privacy.hold_images:
            self._names_segments = False
        missing = _among(sharding.missing, kept)
        work, prepared = [], set(before.prepared)
        for name in missing:
            why = _why_shard(name, name in prepared, before, sharding.snapshot)
            if name in unread:  # what OCR finds has a say in the name
                self._unnamed_shards.append(why)
            else:
                work.append(Work(unit=f"shards/{sharding.snapshot.shard_of(name)}", why=why))
        distinct = DistinctKeys()
        for images in unread.values():
            distinct.add(to_keys(images))
        notes = [f"OCR reads {distinct.count} of their stored images"]
        has_images = preparation.weights and (unread or any(sharding.images.values()))
        work += self._unnamed("shards")
        self._plan("prepare", work, len(kept) - len(missing), notes if has_images else [])
        self._batches_with_shards = wanted
        named = tuple(_among(kept, set(kept) - (unread.keys() & missing)))
        self.snapshot = sharding.snapshot.model_copy(update={"prepared": named})

    def train(self, only_if_due: bool = False) -> None:
        if (recipe := self.snapshot.recipe) is None:
            raise InputError("there are no shards to train on; run `tuwen prepare` first")
        stored = corpus_size(self.workspace.batches, self._batches_with_shards)
        size = Size(stored.posts + self._imported.posts, stored.pairs + self._imported.pairs)
        clips = self._clip_kinds()
        reasons = reasons_to_train(
            self.workspace, self.snapshot, self.settings, recipe, size, clips
        )
        if not (reasons or only_if_due) and not self._is_model_made():
            reasons = ["the posts have changed since the last training"]
        self._trains = bool(reasons)
        work = [Work(unit="models/new", why=" and ".join(reasons))] if reasons else []
        self._plan("train", work, reused=int(not reasons and bool(self.snapshot.trained)))

    def embed(self, model: str | None = None) -> None:
        if self._trains:
            count = len(self.snapshot.shards) + len(self._unnamed_shards)
            self._plan("embed", [Work(unit="vectors/new", why=NEW_MODEL)] * count)
            return
        wanted = self.snapshot.vectors(model or self.snapshot.model_to_index())
        committed = self.workspace.vectors.committed()
        work = [
            Work(unit=f"vectors/{name}", why=f"shard {shard} has none under this model")
            for shard, name in wanted.items()
            if name not in committed
        ]
        self._plan("embed", work + self._unnamed("vectors"), len(wanted) - len(work))

    def index(self, model: str | None = None) -> None:
        if self._trains:
            self._plan(
                "index", [Work(unit=f"{k}/new", why=NEW_MODEL) for k in ("segments", "indexes")]
            )
            return
        wanted = wanted_contents(self.snapshot, model or self.snapshot.model_to_index())
        base = base_for(self.workspace, self.snapshot, wanted)
        if is_up_to_date(base, wanted, self.settings.index) and not self._unnamed_shards:
            self._plan("index", [], reused=1)
            return
        batches = self.workspace.batches
        layout = lay_out(self.workspace, wanted, base, batches, self._batches_with_shards)
        cause = "are not in the index" if base else "have new vectors"
        cause += f", or are in {layout.merged} small or outdated segments" * bool(layout.merged)
        committed = self.workspace.segments.committed()
        work = [
            Work(
                unit=f"segments/{name if self._names_segments else 'new'}",
                why=f"{sum(map(len, run.values()))} post(s) {cause}",
            )
            for name, run in layout.new.items()
            if name not in committed
        ]
        if not work and (self._imported.posts or self._is_rewritten):
            work = [Work(unit="segments/new", why="there are new posts")]
        if layout.has_large and self.settings.index.recall < 1:
            work.append(Work(unit="covers/new", why="a new segment is searched approximately"))
        work.append(
            Work(unit="indexes/new", why="its posts, its model or its settings have changed")
        )
        self._plan("index", work, len(layout.kept))

    def _clip_kinds(self) -> set[Kind]:
        """Clips that have not been decoded yet are taken to be readable."""
        shards, batches = self.workspace.shards, self.workspace.batches
        names = {batch: self.snapshot.shard_of(batch) for batch in self._batches_with_shards}
        committed = shards.committed()
        made = [name for name in names.values() if name in committed]
        waiting = [
            batch
            for batch, name in names.items()
            if name not in committed and "clips" in batches[batch].manifest.counts
        ]
        stored = {
            item["kind"] for row in current_rows(batches, waiting, "media") for item in row["media"]
        }
        return self._imported_clips | clip_kinds(shards, made) | {k for k in CLIPS if k in stored}

    def _is_model_made(self) -> bool:
        from modeling.fitting import model_name
        from modeling.pairs import Splits

        splits = Splits(self.workspace, self.snapshot.shards)
        backbone = backbone_for(self.settings, self.workspace.shards, self.snapshot.shards)
        return (
            model_name(self.snapshot, backbone, self.settings.train, splits)
            in self.workspace.models
        )

    def _unnamed(self, kind: str) -> list[Work]:
        return [Work(unit=f"{kind}/new", why=why) for why in self._unnamed_shards]

    def _plan(
        self, step: str, work: list[Work], reused: int = 0, notes: list[str] | None = None
    ) -> None:
        self.steps[step] = StepPlan(made=len(work), reused=reused, units=work, notes=notes or [])


def _among(names: Iterable[str], chosen: Iterable[str]) -> list[str]:
    return list(filter(set(chosen).__contains__, names))


def _why_shard(batch: str, was_prepared: bool, before: Snapshot, after: Snapshot) -> str:
    if not (was_prepared and before.recipe and after.recipe):
        return f"batch {batch} is new"
    changes = after.recipe.changes_since(before.recipe)
    if after.screening.treatments_in(batch) != before.screening.treatments_in(batch):
        old, new = (snapshot.screening.settings.model_dump() for snapshot in (before, after))
        changes += describe_changes("privacy", old, new)
    return " and ".join(changes) or "it is missing"


def plan(
    flow: str,
    workspace: Workspace,
    settings: Settings,
    full: bool,
    selection: Selection,
    retry_crashed: bool = False,
) -> dict[str, StepPlan]:
    """The steps are those of the flow of that name."""
    takes_in = flow in ("run", "crawl", "import_")
    is_new = takes_in and not workspace.store.list()
    with nullcontext(Snapshot()) if is_new else workspace.reading() as snapshot:
        this = Planner(workspace, snapshot, settings)
        if not this.upkeep() or (takes_in and not this.rename()):
            return this.steps
        if flow == "run":
            if any(source.urls for source in settings.sources):
                this.crawl(full)
            if any(source.path for source in settings.sources):
                this.import_()
            if retry_crashed:
                this.retry_crashed()
            this.prepare()
            this.train(only_if_due=True)
            if snapshot.accepted or this.steps["train"].made:
                this.embed()
                this.index()
        elif flow == "backfill":
            model = model_to_backfill(snapshot, settings)
            this.prepare(selection)
            this.embed(model)
            this.index(model)
        elif flow == "crawl":
            this.crawl(full)
        else:
            getattr(this, flow)()
        return this.steps
