"""A run's report, as Markdown for Prefect's UI."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from corpus import markdown
from corpus.errors import WorkspaceError
from corpus.set_aside import set_aside_in
from corpus.workspace import Writer
from flows.outcome import Outcome

SET_ASIDE_SHOWN = 100


def run_report(outcome: Outcome, writer: Writer, error: Exception | None) -> str:
    parts = [f"**The run failed:** {markdown.text(error)}"] if error else []
    parts += _table(
        "Steps",
        ("step", "units made", "reused", "posts", "set aside", "seconds"),
        (
            (name, step.made, step.reused, step.posts, step.set_aside, step.seconds)
            for name, step in outcome.steps.items()
        ),
    )
    parts += _table(
        "Sources",
        ("source", "posts found", "new or edited", "removed", "to note"),
        (
            (source.name, source.posts, source.changed, source.removed, "; ".join(source.remarks))
            for source in outcome.sources
        ),
    )
    set_aside = [record for source in outcome.sources for record in source.set_aside]
    with suppress(WorkspaceError):  # that may be why the run failed
        parts += _live(writer)
        set_aside += set_aside_in(writer.workspace.shards, writer.snapshot.shards)
    parts += _table(
        f"Set aside: {len(set_aside)}",
        ("source", "reason"),
        ((record.source, record.reason) for record in set_aside[:SET_ASIDE_SHOWN]),
    )
    return "\n\n".join(parts)


def _live(writer: Writer) -> Iterator[str]:
    from modeling.model_unit import read_card

    if (live := writer.snapshot.live) is None:
        return
    card = read_card(writer.workspace.models[live.model])
    counts = writer.workspace.indexes[live.index].manifest.counts
    yield "## Live"
    yield f"{counts['posts']} posts and {counts['images']} images are searchable."
    yield f"Model {live.model[:12]}: {card.summary}."
    for kind, outcome in card.outcomes.items():
        measured = {"live": outcome.validation, "untrained": outcome.untrained_validation}
        yield from _table(
            "Recall on validation",
            ("model", f"text→{kind} R@1", f"{kind}→text R@1", "mean"),
            (
                (
                    name,
                    *(f"{x:.1f}" for x in (m.text_to_image.r1, m.image_to_text.r1, m.mean_recall)),
                )
                for name, m in measured.items()
                if m
            ),
        )


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    table = markdown.table(header, rows)
    return [f"## {title}", table] if table else []
