"""Each step, on the Run that they share. A step's libraries load only when it runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Concatenate, ParamSpec, TypeVar

from corpus import progress
from corpus.dictionary import load_dictionary
from corpus.errors import CrashError, InputError
from corpus.indexes import live_of
from corpus.renames import due_renames, first_moves
from corpus.reports import Intake, SourceReport
from corpus.selection import Selection
from corpus.settings import Settings, Source
from corpus.snapshots import Recipe, Snapshot
from corpus.takedowns import pending_takedowns, read_marks
from corpus.units import Tally
from corpus.workspace import Workspace, Writer
from modeling.weights import (
    find_aides,
    find_backbone,
    find_ocr_weights,
)
from pipelines.isolation import clear_marks
from pipelines.runner import Runner

Options = ParamSpec("Options")
Result = TypeVar("Result")
Step = Callable[Concatenate["Run", Options], Result]


class Run:
    """What the steps of one flow run share."""

    def __init__(self, writer: Writer, runner: Runner, settings: Settings) -> None:
        self.writer = writer
        self.runner = runner
        self.settings = settings
        self.sources: list[SourceReport] = []
        self.batches: list[str] = []

    def record(self, intake: Intake) -> Tally:
        self.sources += intake.reports
        self.batches += intake.batches
        return intake.tally

    @property
    def needs_repair(self) -> bool:
        return bool(self.writer.workspace.noted_damage())

    @property
    def needs_erasing(self) -> bool:
        return bool(pending_takedowns(self.writer.workspace, self.writer.snapshot))


@contextmanager
def started(
    workspace: str, settings: Settings, create: bool = False, wait: float = 0
) -> Iterator[Run]:
    with (
        Workspace(workspace).writing(create, max(wait, settings.writer.wait)) as writer,
        Runner(settings.beam) as runner,
    ):
        yield Run(writer, runner, settings)
        clear_marks(writer.workspace.store)


def past_crashes(step: Step[Options, Result]) -> Step[Options, Result]:
    """When a record crashes its worker every time, the step starts again without it."""

    @wraps(step)
    def attempts(run: Run, /, *arguments: Options.args, **options: Options.kwargs) -> Result:
        met: set[str] = set()
        while True:
            try:
                return step(run, *arguments, **options)
            except CrashError as error:
                from pipelines.prepare import set_aside_crashes

                if met.issuperset(error.args):
                    raise
                met.update(error.args)
                set_aside_crashes(run.writer, run.runner)

    return attempts


@past_crashes
def repair(run: Run) -> Tally:
    from flows.upkeep import repair

    return repair(run.writer, run.runner)


@past_crashes
def erase(run: Run) -> Tally:
    from flows.upkeep import erase

    return erase(run.writer, run.runner)


@past_crashes
def rename(run: Run) -> Tally:
    from flows.upkeep import rename

    workspace, tally = run.writer.workspace, Tally()
    renames = due_renames(workspace, run.settings)
    for old, new in renames.items():
        progress.note(f"source {old} is now {new}")
    while renames:
        tally += rename(run.writer, run.runner, first_moves(renames))
        renames = due_renames(workspace, run.settings)
    return tally


def upkeep(run: Run) -> None:
    """For a writer that is not a flow."""
    if run.needs_repair:
        repair(run)
    if run.needs_erasing:
        progress.note("erasing what has been taken down")
        erase(run)


def crawl(run: Run, full: bool = False, confirm_removals: bool = False) -> Tally:
    from crawler.step import crawl

    sites = [
        source for source in allowed_sources(run.writer.workspace, run.settings) if source.urls
    ]
    settings, mask = run.settings.crawl, run.settings.privacy.mask
    return run.record(crawl(run.writer, sites, settings, full, confirm_removals, mask))


def import_(run: Run) -> Tally:
    from pipelines.importing.step import import_sources

    files = [
        source for source in allowed_sources(run.writer.workspace, run.settings) if source.path
    ]
    return run.record(import_sources(run.writer, files, run.settings.privacy.mask))


@past_crashes
def prepare(run: Run, selection: Selection | None = None) -> Tally:
    from pipelines.prepare import Preparation, prepare

    preparation, snapshot = Preparation.of(run.settings), run.writer.snapshot
    if preparation.privacy.mask and not snapshot.screening.settings.mask:
        from retrieval.upkeep import without_numbers

        run.writer.publish(
            live=snapshot.live and without_numbers(run.writer.workspace, snapshot.live),
            rollback=snapshot.rollback and without_numbers(run.writer.workspace, snapshot.rollback),
        )
    return prepare(run.writer, run.runner, preparation, selection)


def retry_crashed(run: Run) -> None:
    from pipelines.prepare import let_crashes_in

    let_crashes_in(run.writer)


@past_crashes
def train(run: Run, promote: bool = False) -> Tally:
    from flows.fitting import fitting_on
    from modeling.retraining import backbone_for
    from modeling.step import train

    writer, settings = run.writer, run.settings
    workspace, snapshot = writer.workspace, writer.snapshot
    models = backbone_for(settings, workspace.shards, snapshot.shards), find_aides(settings.train)
    fitting = fitting_on(run.runner, workspace, snapshot, settings, *models)
    if settings.train.work_pool is None:
        return train(writer, fitting, fitting.make, promote)
    from flows.pool import fit_in_pool

    return train(writer, fitting, partial(fit_in_pool, writer, fitting, settings), promote)


def train_if_due(run: Run) -> Tally:
    from corpus.surveys import clip_kinds
    from modeling.retraining import corpus_size, reasons_to_train

    workspace, snapshot = run.writer.workspace, run.writer.snapshot
    assert snapshot.recipe
    size = corpus_size(workspace.shards, snapshot.shards)
    clips = clip_kinds(workspace.shards, snapshot.shards)
    if reasons := reasons_to_train(workspace, snapshot, run.settings, snapshot.recipe, size, clips):
        progress.note(f"training, since {' and '.join(reasons)}")
        return train(run)
    return Tally(reused=1)


@past_crashes
def embed(run: Run, model: str | None = None) -> Tally:
    from pipelines.embed import embed

    chosen = model or run.writer.snapshot.model_to_index()
    return embed(run.writer, run.runner, run.settings.backbone, chosen)


def index(run: Run, model: str | None = None) -> Tally:
    from flows.indexing import build_segments
    from retrieval.step import build_index

    build = partial(build_segments, run.runner, run.settings.beam)
    chosen = model or run.writer.snapshot.model_to_index()
    return build_index(run.writer, chosen, run.settings.index, build)


@past_crashes
def release(run: Run, released: frozenset[str]) -> bool:
    """Make these the released images. The live index follows, unless it waits to be rebuilt."""
    from pipelines.prepare import reshard
    from retrieval.step import base_for, wanted_contents

    writer = run.writer
    screening = writer.snapshot.screening.model_copy(update={"released": released})
    writer.publish(**reshard(writer, run.runner, writer.snapshot.prepared, screening=screening))
    snapshot = writer.snapshot
    model = snapshot.live and snapshot.live.model
    if not (model and base_for(writer.workspace, snapshot, wanted_contents(snapshot, model))):
        return False
    embed(run, model)
    index(run, model)
    return True


def allowed_sources(workspace: Workspace, settings: Settings) -> list[Source]:
    return list(filter(read_marks(workspace).allows, settings.sources))


def current_recipe(settings: Settings) -> Recipe:
    from pipelines.prepare import Preparation

    return Preparation.of(settings).recipe


def model_to_backfill(snapshot: Snapshot, settings: Settings) -> str:
    """The live one. A backfill never rebuilds, so it refuses settings that call for that."""
    model = live_of(snapshot).model
    assert snapshot.recipe
    if changes := current_recipe(settings).changes_since(snapshot.recipe):
        raise InputError(
            f"{' and '.join(changes)}, so every shard must be made again; "
            "undo that to backfill, or use `tuwen run`"
        )
    return model


def check_setup(settings: Settings) -> None:
    """Fail before hours of crawling and not after them."""
    from modeling.encoder import tuned_folder

    load_dictionary(settings.words.dictionary)
    find_ocr_weights(settings.ocr)
    find_aides(settings.train)
    if settings.train.work_pool:
        from flows.pool import deployment_in

        deployment_in(settings.train.work_pool)
    backbone = find_backbone(settings.backbone)
    if settings.beam.scheduler:
        from pipelines.cluster import remote_cluster

        with remote_cluster(settings.beam.scheduler, settings.beam.wait):
            pass
    elif not settings.beam.is_remote:
        tuned_folder(backbone, settings.backbone.engine)
