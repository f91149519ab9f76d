"""The flows: the whole run, the backfill, and each step alone."""

from collections.abc import Callable
from datetime import date

from corpus import progress
from corpus.errors import InputError
from corpus.selection import Selection
from corpus.settings import Source
from corpus.units import Tally
from flows import steps
from flows.chain import chain
from flows.declaring import tuwen_flow
from flows.outcome import Outcome
from flows.setup import Setup


@tuwen_flow(name="tuwen-run")
def run(
    setup: Setup,
    targets: list[str | Source] | None = None,
    full: bool = False,
    budget: str | None = None,
    confirm_removals: bool = False,
    encoding: str | None = None,
    columns: list[str] | None = None,
    retry_crashed: bool = False,
) -> Outcome:
    """Every step, each doing only what is missing.

    Args:
        targets: URLs, paths or names of sources; by default the sources in the settings.
        full: Walk every page of each site, going on from where the last such walk stopped.
        budget: Stop crawling after this long, such as 90m.
        confirm_removals: Remove vanished posts even if they are over a tenth of their source.
        encoding: Of imported tables and captions.
        columns: Which of a table's columns is which, each as text=NAME.
        retry_crashed: Try again the records that were set aside for crashing a worker.
    """
    settings = setup.settings().with_targets(targets or (), encoding, budget, columns)
    steps.check_setup(settings)
    with chain(setup, settings, create=bool(settings.sources)) as this:
        if not settings.sources:
            progress.note(
                "no URL or path is given and the settings name none: nothing new comes in"
            )
        writer = this.run.writer
        if any(source.urls for source in settings.sources):
            this.step("crawl", steps.crawl, full=full, confirm_removals=confirm_removals)
        if any(source.path for source in settings.sources):
            this.step("import", steps.import_)
        if writer.snapshot.batches or writer.snapshot.recipe or not settings.sources:
            if retry_crashed:
                steps.retry_crashed(this.run)
            this.step("prepare", steps.prepare)
            this.upkeep()  # OCR may have found a forgotten phrase
            this.step("train", steps.train_if_due)
        if writer.snapshot.accepted:
            this.step("embed", steps.embed)
            this.step("index", steps.index)
    return this.outcome


@tuwen_flow(name="tuwen-backfill")
def backfill(
    setup: Setup,
    since: date | None = None,
    until: date | None = None,
    batches: list[str] | None = None,
) -> Outcome:
    """Add crawled or imported posts to the live index, with the live model and no training.

    Args:
        since: Only posts published on or after this day.
        until: Only posts published on or before this day.
        batches: Only these batches, by their ids.
    """
    settings = setup.settings()
    selection = Selection(since=since, until=until, batches=tuple(batches or ()))
    with chain(setup, settings) as this:
        model = steps.model_to_backfill(this.run.writer.snapshot, settings)
        this.step("prepare", steps.prepare, selection=selection)
        this.upkeep()
        this.step("embed", steps.embed, model=model)
        this.step("index", steps.index, model=model)
    return this.outcome


@tuwen_flow(name="tuwen-crawl")
def crawl(
    setup: Setup,
    targets: list[str] | None = None,
    full: bool = False,
    budget: str | None = None,
    confirm_removals: bool = False,
) -> Outcome:
    """Get new, edited and removed posts from sites."""
    settings = setup.settings().with_targets(targets or (), budget=budget)
    if not any(source.urls for source in settings.sources):
        raise InputError("give an http(s) URL to crawl, or a source with `urls` in the settings")
    with chain(setup, settings, create=True) as this:
        this.step("crawl", steps.crawl, full=full, confirm_removals=confirm_removals)
    return this.outcome


@tuwen_flow(name="tuwen-import")
def import_(
    setup: Setup,
    targets: list[str] | None = None,
    encoding: str | None = None,
    columns: list[str] | None = None,
) -> Outcome:
    """Get posts from tables, folders and shards."""
    settings = setup.settings().with_targets(targets or (), encoding, columns=columns)
    if not any(source.path for source in settings.sources):
        raise InputError(
            "give a table or a folder to import, or a source with `path` in the settings"
        )
    with chain(setup, settings, create=True) as this:
        this.step("import", steps.import_)
    return this.outcome


@tuwen_flow(name="tuwen-prepare")
def prepare(setup: Setup) -> Outcome:
    """OCR the images, segment the text and write WebDataset shards."""
    return _alone(setup, "prepare", steps.prepare)


@tuwen_flow(name="tuwen-train")
def train(setup: Setup, promote: bool = False) -> Outcome:
    """Fit a model to the shards.

    Args:
        promote: Accept it even if it is worse than the live one, or was rolled back.
    """
    return _alone(setup, "train", steps.train, promote=promote)


@tuwen_flow(name="tuwen-embed")
def embed(setup: Setup) -> Outcome:
    """Compute the shards' vectors with the accepted model."""
    return _alone(setup, "embed", steps.embed)


@tuwen_flow(name="tuwen-index")
def index(setup: Setup) -> Outcome:
    """Index the vectors and words, and make the result live."""
    return _alone(setup, "index", steps.index)


def _alone(setup: Setup, name: str, work: Callable[..., Tally], **options: object) -> Outcome:
    with chain(setup, setup.settings()) as this:
        this.step(name, work, **options)
    return this.outcome
