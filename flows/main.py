"""The flows: the whole run, and each step alone."""

from collections.abc import Callable
from functools import partial

from prefect import flow

from corpus.errors import InputError
from corpus.settings import Settings
from flows import steps
from flows.outcome import Outcome

tuwen_flow = partial(flow, persist_result=False)


@tuwen_flow(name="tuwen-run")
def run(workspace: str, settings: Settings) -> Outcome:
    """Every step, each doing only what is missing."""
    steps.check_models(settings)
    with steps.started(workspace, settings, create=bool(settings.sources)) as this:
        if any(source.urls for source in settings.sources):
            steps.crawl(this)
        if any(source.path for source in settings.sources):
            steps.import_(this)
        if this.writer.snapshot.batches or not this.sources:
            steps.prepare(this)
            steps.train(this, only_if_due=True)
            steps.embed(this)
            steps.index(this)
        return this.outcome()


@tuwen_flow(name="tuwen-crawl")
def crawl(workspace: str, settings: Settings) -> Outcome:
    if not any(source.urls for source in settings.sources):
        raise InputError("give an http(s) URL to crawl, or a source with `urls` in the settings")
    return _alone(steps.crawl, workspace, settings, create=True)


@tuwen_flow(name="tuwen-import")
def import_(workspace: str, settings: Settings) -> Outcome:
    if not any(source.path for source in settings.sources):
        raise InputError(
            "give a table or a folder to import, or a source with `path` in the settings"
        )
    return _alone(steps.import_, workspace, settings, create=True)


@tuwen_flow(name="tuwen-prepare")
def prepare(workspace: str, settings: Settings) -> Outcome:
    return _alone(steps.prepare, workspace, settings)


@tuwen_flow(name="tuwen-train")
def train(workspace: str, settings: Settings) -> Outcome:
    return _alone(steps.train, workspace, settings)


@tuwen_flow(name="tuwen-embed")
def embed(workspace: str, settings: Settings) -> Outcome:
    return _alone(steps.embed, workspace, settings)


@tuwen_flow(name="tuwen-index")
def index(workspace: str, settings: Settings) -> Outcome:
    return _alone(steps.index, workspace, settings)


def _alone(
    step: Callable[..., None], workspace: str, settings: Settings, create: bool = False
) -> Outcome:
    with steps.started(workspace, settings, create) as this:
        step(this)
        return this.outcome()
