"""Run steps as Prefect tasks, and keep the tally and the time of each."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import httpx
from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State

from corpus import progress
from corpus.errors import DamagedError, InputError
from corpus.renames import due_renames
from corpus.settings import Settings
from corpus.units import Tally
from flows import steps
from flows.outcome import Outcome, SourcesFailedError, StepOutcome
from flows.report import run_report
from flows.server import is_in_flow_run
from flows.serving import as_served_run
from flows.setup import Setup


class Chain:
    def __init__(self, run: steps.Run, is_scheduled: bool) -> None:
        self.run = run
        self.steps: dict[str, StepOutcome] = {}
        self._retries = run.settings.schedule.retries if is_scheduled else 0

    def step(self, name: str, work: Callable[..., Tally], **options: object) -> None:
        def attempt() -> Tally:
            return work(self.run, **options)

        start = time.monotonic()
        tally = self._as_task(name, attempt)() if is_in_flow_run() else attempt()
        before = self.steps.get(name, StepOutcome(seconds=0))
        seconds = round(before.seconds + time.monotonic() - start, 2)
        self.steps[name] = StepOutcome(**dict(tally + before), seconds=seconds)

    def _as_task(self, name: str, attempt: Callable[[], Tally]) -> Callable[[], Tally]:
        return task(
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=self._retries,
            retry_delay_seconds=self.run.settings.schedule.retry_delay,
            retry_condition_fn=_may_pass,
        )(attempt)

    def upkeep(self) -> None:
        if self.run.needs_repair:
            self.step("repair", steps.repair)
        if self.run.needs_erasing:
            self.step("erase", steps.erase)

    @property
    def outcome(self) -> Outcome:
        return Outcome(steps=self.steps, sources=self.run.sources, batches=self.run.batches)


@contextmanager
def chain(setup: Setup, settings: Settings, create: bool = False) -> Iterator[Chain]:
    """Holds the workspace. At the end it reports, and raises if a source has failed."""
    wait = settings.schedule.wait if setup.is_scheduled else 0
    with (
        as_served_run() if setup.is_scheduled and is_in_flow_run() else nullcontext(),
        steps.started(setup.workspace, settings, create, wait) as run,
    ):
        this = Chain(run, setup.is_scheduled)
        try:
            this.upkeep()
            if create:
                _note_forgotten_sources(run)
                if due_renames(run.writer.workspace, settings):
                    this.step("rename", steps.rename)
            yield this
            this.upkeep()  # for a takedown that was ordered meanwhile
        except Exception as error:
            _report(this, error)
            raise
        _report(this, None)
    if this.outcome.failed:
        raise SourcesFailedError(this.outcome)


def _note_forgotten_sources(run: steps.Run) -> None:
    allowed = steps.allowed_sources(run.writer.workspace, run.settings)
    for source in run.settings.sources:
        if source not in allowed:
            progress.note(f"source {source.name} was forgotten, and is left out")


def _report(this: Chain, error: Exception | None) -> None:
    if not is_in_flow_run():
        return
    markdown = run_report(this.outcome, this.run.writer, error)
    try:
        create_markdown_artifact(markdown, key="tuwen-run-report", description="Run report")
    except httpx.HTTPError as refusal:  # which must not hide the run's own outcome
        progress.note(f"Prefect did not take the run's report: {refusal!s:.200}")


def _may_pass(_task: Any, _run: Any, state: State[Any]) -> bool:
    """Wrong input stays wrong, and damage waits for the next run's repair."""
    return not isinstance(state.data, InputError | DamagedError)
