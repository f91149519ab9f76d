"""How each source is doing, and what `status --check` fails on."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime

from pydantic import ConfigDict, Field

from corpus.records import Document
from corpus.reports import Standing
from corpus.settings import DAY, HOUR, Settings


class SourceStatus(Document):
    model_config = ConfigDict(serialize_by_alias=True)

    name: str
    posts: int
    newest_post: date | None
    last_run: datetime | None = None
    last_success: datetime | None = None
    yield_: int = Field(0, serialization_alias="yield")
    """Posts that its last run found, changed or not."""
    changed: int = 0
    pages_left: int = 0
    error: str | None = None
    problems: list[str]


def source_statuses(
    standings: Mapping[str, Standing | None],
    settings: Settings,
    posts: Counter[str],
    newest: Mapping[str, date],
) -> Iterator[SourceStatus]:
    """Where the settings name sources, those are watched; one-off imports never go stale."""
    configured = {source.name: source for source in settings.sources}
    for name, standing in sorted(standings.items()):
        held = {"name": name, "posts": posts[name], "newest_post": newest.get(name)}
        if standing is None:
            yield SourceStatus.model_validate(held | {"problems": ["it has never been run"]})
            continue
        report, source = standing.report, configured.get(name)
        problems = list(_problems(standing)) if source or not configured else []
        if source or (standing.is_site and not configured):
            own = source.max_age if source else None
            max_age = settings.status.max_age if own is None else own
            problems += _staleness(standing.last_success, max_age)
        yield SourceStatus.model_validate(
            held
            | standing.model_dump(include={"last_run", "last_success"})
            | report.model_dump(include={"changed", "pages_left", "error"})
            | {"yield_": report.posts, "problems": problems}
        )


def _problems(standing: Standing) -> Iterator[str]:
    yield from standing.report.problems
    if collapse := standing.collapse:
        yield f"its yield has collapsed: {collapse}"


def _staleness(last_success: datetime | None, max_age: float) -> list[str]:
    if last_success is None:
        return ["it is stale: no run of it has succeeded"]
    age = (datetime.now(UTC) - last_success).total_seconds()
    ago = f"{age / DAY:.0f} days" if age >= 2 * DAY else f"{age / HOUR:.1f} hours"
    return [f"it is stale: its last success was {ago} ago"] if age > max_age else []
