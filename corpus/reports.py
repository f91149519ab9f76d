"""What a crawl or an import brought in, and how it went for each source."""

from corpus.digests import digest
from corpus.records import Document, SetAside, Storable
from corpus.units import Tally
from corpus.workspace import Snapshot, Workspace, Writer


class SourceReport(Document):
    name: str
    posts: int = 0
    """Found this time, changed or not."""
    set_aside: tuple[SetAside, ...] = ()
    error: Storable | None = None
    is_input_error: bool = False


class Intake:
    """Publishes batches and reports as they come."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._earlier = set(writer.snapshot.batches)
        self._added: set[str] = set()
        self.reports: list[SourceReport] = []

    def add_batch(self, name: str) -> None:
        # An edit that is undone gives an earlier batch again, and it must now come last.
        others = (batch for batch in self._writer.snapshot.batches if batch != name)
        self._writer.publish(batches=(*others, name))
        self._added.add(name)

    def add_report(self, report: SourceReport) -> None:
        self.reports.append(report)
        if report.is_input_error and report.name not in self._writer.snapshot.reports:
            return  # a mistyped path is no source to remember
        # Named by its contents, so an unchanged source changes nothing.
        details = report.model_dump(mode="json")
        name = digest(details)
        self._writer.workspace.reports.commit(name, {}, details=details)
        self._writer.publish(reports=self._writer.snapshot.reports | {report.name: name})

    @property
    def tally(self) -> Tally:
        return Tally(
            made=len(self._added),
            reused=len(self._earlier - self._added),
            set_aside=sum(len(report.set_aside) for report in self.reports),
        )


def read_reports(workspace: Workspace, snapshot: Snapshot) -> list[SourceReport]:
    return [
        SourceReport.model_validate(workspace.reports[name].manifest.details)
        for _, name in sorted(snapshot.reports.items())
    ]
