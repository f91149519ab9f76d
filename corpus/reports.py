"""What a crawl or an import brought in, and how each source has been doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from statistics import median

from corpus.records import Document, SetAside, Storable
from corpus.settings import Source
from corpus.units import Series, Tally, Unit
from corpus.workspace import REPORTS, Workspace, Writer

HISTORY = 30
COLLAPSE = 0.5
LISTED_PER_WAITING = 250


class SourceReport(Document):
    name: str
    posts: int = 0
    """The yield: posts found this time, changed or not."""
    changed: int = 0
    """Those of them that are new or edited."""
    removed: int = 0
    unconfirmed_removals: int = 0
    rechecked: int = 0
    """Pages that gave a post before and were asked again."""
    listed: int | None = None
    """All that the source offers: a table's posts, or the links on a site's list pages."""
    pages_left: int = 0
    cursor: str = ""
    """Where the rotation of rechecks goes on."""
    set_aside: tuple[SetAside, ...] = ()
    error: Storable | None = None
    is_input_error: bool = False

    @property
    def problems(self) -> list[str]:
        problems = [f"its last run failed: {self.error}"] if self.error else []
        if self.unconfirmed_removals:
            problems.append(
                f"at least {self.unconfirmed_removals} of its posts have vanished, too many to "
                "remove unasked; if they are really gone, crawl it with --confirm-removals"
            )
        return problems

    @property
    def remarks(self) -> list[str]:
        left = f"the budget or crawl.max_pages left {self.pages_left} page(s) for the next crawl"
        return self.problems + [left] * bool(self.pages_left)


class Standing(Document):
    """A source's latest report, and what is remembered of the earlier ones."""

    report: SourceReport
    is_site: bool
    identity: str = ""
    last_run: datetime
    last_success: datetime | None
    listed_before: tuple[int, ...]

    def renamed(self, name: str) -> "Standing":
        set_aside = tuple(one.model_copy(update={"source": name}) for one in self.report.set_aside)
        report = self.report.model_copy(update={"name": name, "set_aside": set_aside})
        return self.model_copy(update={"report": report})

    @property
    def collapse(self) -> str | None:
        report = self.report
        if report.posts < report.rechecked * COLLAPSE:
            return f"{report.rechecked} known posts were rechecked and {report.posts} found"
        usual = median(self.listed_before or [0])
        if report.listed is not None and report.listed < usual * COLLAPSE:
            what = "links on its list pages" if self.is_site else "posts"
            return f"it has {report.listed} {what}, and usually {usual:.0f}"
        return None


class Intake(Document):
    """What one crawl or import did."""

    reports: list[SourceReport]
    batches: list[str]
    tally: Tally

    @classmethod
    def of(cls, reports: list[SourceReport], before: set[str], writer: Writer) -> "Intake":
        """`before` names the batches that there were."""
        made = [name for name in writer.snapshot.batches if name not in before]
        set_aside = sum(len(report.set_aside) for report in reports)
        posts = sum(report.changed for report in reports)
        tally = Tally(made=len(made), reused=len(before), posts=posts, set_aside=set_aside)
        return cls(reports=reports, batches=made, tally=tally)


def add_batch(writer: Writer, *names: str) -> None:
    # An edit that is undone gives an earlier batch again, and it must now come last.
    newest_first = dict.fromkeys(reversed((*writer.snapshot.batches, *names)))
    writer.publish(batches=tuple(reversed(newest_first)))


@contextmanager
def adding_batches(writer: Writer) -> Iterator[Callable[[str], None]]:
    """A snapshot lists every batch, so in a large workspace one is published for several."""
    waiting: list[str] = []

    def publish() -> None:
        names, waiting[:] = list(waiting), []
        add_batch(writer, *names)

    def add(name: str) -> None:
        waiting.append(name)
        if len(waiting) * LISTED_PER_WAITING > len(writer.snapshot.batches):
            publish()

    try:
        yield add
    finally:
        publish()


def add_report(workspace: Workspace, source: Source, report: SourceReport) -> None:
    last = read_standing(workspace, report.name)
    if last is None and report.is_input_error:
        return  # a mistyped path is no source to remember
    now = datetime.now(UTC).replace(microsecond=0)
    listed = (*last.listed_before, last.report.listed) if last else ()
    standing = Standing(
        report=report,
        is_site=bool(source.urls),
        identity=source.identity,
        last_run=now,
        last_success=now if not report.error else last.last_success if last else None,
        listed_before=tuple(count for count in listed if count is not None)[-HISTORY:],
    )
    _append(workspace.series(REPORTS, report.name), standing)


def read_standing(workspace: Workspace, source: str) -> Standing | None:
    unit = workspace.series(REPORTS, source).newest()
    return _read(unit) if unit else None


def read_standings(workspace: Workspace) -> list[Standing]:
    units = filter(None, (series.newest() for series in workspace.all_series(REPORTS)))
    return sorted(map(_read, units), key=lambda standing: standing.report.name)


def rename_standing(workspace: Workspace, old: str, new: str) -> None:
    if (standing := read_standing(workspace, old)) and not read_standing(workspace, new):
        _append(workspace.series(REPORTS, new), standing.renamed(new))


def redact_report(workspace: Workspace, standing: Standing, hides: Callable[[str], bool]) -> None:
    """Leave nothing in a source's reports that `hides` is true of."""
    report, series = standing.report, workspace.series(REPORTS, standing.report.name)
    changes = {
        "set_aside": tuple(record for record in report.set_aside if not hides(record.reason)),
        "error": "(forgotten)" if report.error and hides(report.error) else report.error,
    }
    if (redacted := report.model_copy(update=changes)) != report:
        _append(series, standing.model_copy(update={"report": redacted}))
    series.drop_older()


def _append(series: Series, standing: Standing) -> None:
    series.append({}, standing.model_dump(mode="json"))


def _read(unit: Unit) -> Standing:
    return Standing.model_validate(unit.manifest.details)
