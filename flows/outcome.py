"""What a flow returns."""

from corpus.errors import TuwenError
from corpus.records import Document
from corpus.reports import SourceReport
from corpus.units import Tally


class StepOutcome(Tally):
    seconds: float


class Outcome(Document):
    steps: dict[str, StepOutcome]
    sources: list[SourceReport]
    batches: list[str]
    """Those that it added."""

    @property
    def failed(self) -> list[SourceReport]:
        return [source for source in self.sources if source.error]


class SourcesFailedError(TuwenError):
    """Raised once everything else is done, so that Prefect shows the run as failed."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome
        if len(outcome.failed) < len(outcome.sources):
            self.exit_code = 3
        elif all(source.is_input_error for source in outcome.failed):
            self.exit_code = 2

    def __repr__(self) -> str:
        return f"SourcesFailedError({len(self.outcome.failed)} of {len(self.outcome.sources)})"

    def __str__(self) -> str:
        return "\n".join(f"source {item.name} failed: {item.error}" for item in self.outcome.failed)
