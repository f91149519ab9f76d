"""Each step as a Prefect task. A step's libraries load only when it runs."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from prefect import task
from prefect.cache_policies import NO_CACHE

from corpus.reports import Intake, SourceReport
from corpus.settings import Settings
from corpus.units import Tally
from corpus.workspace import Workspace, Writer
from flows.outcome import Outcome, SourcesFailedError, StepOutcome
from modeling.weights import Backbone, find_backbone, find_ocr_weights
from pipelines.runner import Runner


class Run:
    """What the steps of one flow run share."""

    def __init__(self, writer: Writer, runner: Runner, settings: Settings) -> None:
        self.writer = writer
        self.runner = runner
        self.settings = settings
        self.steps: dict[str, StepOutcome] = {}
        self.sources: list[SourceReport] = []

    def record(self, intake: Intake) -> Tally:
        self.sources += intake.reports
        return intake.tally

    def outcome(self) -> Outcome:
        outcome = Outcome(steps=self.steps, sources=self.sources)
        if outcome.failed:
            raise SourcesFailedError(outcome)
        return outcome


@contextmanager
def started(workspace: str, settings: Settings, create: bool = False) -> Iterator[Run]:
    with Workspace(workspace).writing(create) as writer, Runner(settings.beam) as runner:
        yield Run(writer, runner, settings)


def step(name: str) -> Callable[[Callable[..., Tally]], Callable[..., None]]:
    """Make a function a task whose tally and time go into the run's outcome."""

    def decorate(work: Callable[..., Tally]) -> Callable[..., None]:
        @task(name=name, cache_policy=NO_CACHE, persist_result=False)
        def timed(run: Run, **options: object) -> None:
            start = time.monotonic()
            tally = work(run, **options)
            run.steps[name] = StepOutcome(**dict(tally), seconds=round(time.monotonic() - start, 2))

        return timed

    return decorate


@step("crawl")
def crawl(run: Run) -> Tally:
    from crawler.step import crawl

    sites = [source for source in run.settings.sources if source.urls]
    return run.record(crawl(run.writer, sites, run.settings.crawl))


@step("import")
def import_(run: Run) -> Tally:
    from pipelines.importing.step import import_sources

    files = [source for source in run.settings.sources if source.path]
    return run.record(import_sources(run.writer, files))


@step("prepare")
def prepare(run: Run) -> Tally:
    from pipelines.prepare import prepare

    return prepare(run.writer, run.runner, run.settings.shards, find_ocr_weights(run.settings.ocr))


@step("train")
def train(run: Run, only_if_due: bool = False) -> Tally:
    from modeling.step import Training
    from pipelines.features import encode_shards

    settings = run.settings

    def encode(backbone: Backbone, shards: Sequence[str]) -> Tally:
        engine = settings.backbone.engine
        return encode_shards(run.writer.workspace, run.runner, engine, backbone, shards).tally

    training = Training(run.writer, find_backbone(settings.backbone), settings.train, encode)
    return Tally(reused=1) if only_if_due and not training.is_due() else training.run()


@step("embed")
def embed(run: Run) -> Tally:
    from pipelines.embed import embed

    return embed(run.writer, run.runner, run.settings.backbone.engine)


@step("index")
def index(run: Run) -> Tally:
    from retrieval.step import build_index

    return build_index(run.writer)


def check_models(settings: Settings) -> None:
    """Fail before hours of crawling and not after them."""
    from modeling.encoder import tuned_folder

    find_ocr_weights(settings.ocr)
    tuned_folder(find_backbone(settings.backbone), settings.backbone.engine)
