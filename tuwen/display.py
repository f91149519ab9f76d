"""Results as people read them, on stdout."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.table import Table

from corpus.records import SetAside
from tuwen.terminal import console, plain

if TYPE_CHECKING:
    from flows.outcome import Outcome
    from modeling.evaluation import Evaluation
    from tuwen.searches import Result
    from tuwen.status import Status

SET_ASIDE_SHOWN = 10


def show_outcome(outcome: Outcome, status: Status) -> None:
    _table(
        ("step", "made", "reused", "set aside", "seconds"),
        (
            (name, step.made, step.reused, step.set_aside, f"{step.seconds:.1f}")
            for name, step in outcome.steps.items()
        ),
    )
    _show_totals(status)
    if any(step.set_aside for step in outcome.steps.values()):
        met = [record for source in outcome.sources for record in source.set_aside]
        in_shards = [
            record for record in status.set_aside if record.post and "prepare" in outcome.steps
        ]
        _show_set_aside(met + in_shards, 3)


def show_status(status: Status) -> None:
    _show_totals(status)
    if status.model:
        _say(f"model {status.model[:12]}: {status.model_summary}")
    for source in status.sources:
        failure = f"; its last run failed: {source.error}" if source.error else ""
        _say(f"source {source.name}: {source.posts} posts{failure}")
    _show_set_aside(status.set_aside, SET_ASIDE_SHOWN)


def show_results(results: Iterable[Result]) -> None:
    for result in results:
        _say(f"\n{_short(result.query, 80)}", "bold")
        for place, hit in enumerate(result.hits, 1):
            _say(f"{place:>3}. {hit.score:5.2f}  {_short(hit.title or hit.excerpt, 50)}")
            for address in dict.fromkeys(filter(None, (hit.url, hit.image_url))):
                _say(f"{'':12}{address}", "cyan")
            if hit.ocr:
                _say(f"{'':12}writing: {_short(hit.ocr, 40)}", "dim")
        if not result.hits:
            _say("     nothing found")


def show_evaluation(evaluation: Evaluation) -> None:
    dropped = f" ({evaluation.dropped} more dropped as reposts of training posts)"
    _say(f"Recall on {evaluation.posts} test posts{dropped if evaluation.dropped else ''}")
    _table(
        ("model", "text→image R@1/5/10", "image→text R@1/5/10", "mean"),
        (
            (
                name,
                *(
                    f"{r.r1:.1f} / {r.r5:.1f} / {r.r10:.1f}"
                    for r in (m.text_to_image, m.image_to_text)
                ),
                f"{m.mean_recall:.1f}",
            )
            for name, m in (("live", evaluation.metrics), ("untrained", evaluation.untrained))
        ),
    )


def _show_totals(status: Status) -> None:
    _say(
        f"{status.workspace}: {status.posts} posts and {status.images} images; "
        f"{status.indexed_posts} and {status.indexed_images} are searchable"
    )


def _show_set_aside(records: Sequence[SetAside], most: int) -> None:
    for record in records[:most]:
        _say(f"set aside: {record.reason}", "yellow")
    if len(records) > most:
        _say(f"and {len(records) - most} more; `tuwen status --json` lists them all", "yellow")


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(header[0], box=None, pad_edge=False)
    for name in header[1:]:
        table.add_column(name, justify="right")
    for row in rows:
        table.add_row(*map(str, row))
    console().print(table)


def _say(line: str, style: str | None = None) -> None:
    console().print(plain(line), style=style)


def _short(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 1] + "…"
