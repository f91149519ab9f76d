"""Results as people read them, on stdout."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from rich.filesize import decimal
from rich.table import Column, Table
from rich.text import Text

from tuwen.terminal import console, plain

if TYPE_CHECKING:
    from corpus.garbage import Garbage
    from corpus.verification import Verdict
    from crawler.messages import Preview
    from flows.outcome import Outcome
    from flows.planning import StepPlan
    from modeling.evaluation import Evaluation
    from tuwen.entail import Entailments
    from tuwen.forget import Forgetting
    from tuwen.held import Release
    from tuwen.searches import Result
    from tuwen.status import Status


def show_outcome(outcome: Outcome, status: Status) -> None:
    _table(
        ("step", "made", "reused", "posts", "set aside", "seconds"),
        (
            (name, step.made, step.reused, step.posts, step.set_aside, f"{step.seconds:.1f}")
            for name, step in outcome.steps.items()
        ),
    )
    _show_totals(status)
    if held := {image.sha256 for image in status.held}:
        _say(
            f"{len(held)} image(s) show personal numbers and are held; see `tuwen status`", "yellow"
        )
    for source in outcome.sources:
        if source.removed:
            _say(f"source {source.name}: {source.removed} vanished post(s) were removed")
        for remark in source.remarks[bool(source.error) :]:  # failures come last, as errors
            _say(f"source {source.name}: {remark}", "yellow")
    if any(step.set_aside for step in outcome.steps.values()):
        met = [record for source in outcome.sources for record in source.set_aside]
        in_shards = [
            record
            for record in status.set_aside
            if record.post and {"prepare", "embed"} & {*outcome.steps}
        ]
        _say_some([f"set aside: {record.reason}" for record in met + in_shards], 3, "status")


def show_plan(steps: Mapping[str, StepPlan]) -> None:
    for name, step in steps.items():
        _say(f"{name}: would make {step.made} unit(s) and reuse {step.reused}", "bold")
        _say_some([f"  {work.unit}: {work.why}" for work in step.units], style=None)
        for note in step.notes:
            _say(f"  {note}")


def show_preview(preview: Preview) -> None:
    found = f"its selectors found {', '.join(preview.selected) or 'nothing'}"
    profile = f"{preview.profile} ({found})" if preview.profile else "none, so generic extraction"
    origin = "the last crawl's" if preview.is_template_stored else "learned just now"
    _say(preview.url, "bold")
    _say(f"profile    {profile}")
    _say(f"template   {origin}, from {preview.template_pages} page(s)")
    _say(f"links      {len(preview.links)} would be followed")
    if post := preview.post:
        _say(f"title      {post.title}", "bold")
        _say(f"author     {post.author or '(none)'}")
        _say(f"published  {post.published or '(none)'}")
        _say_some([f"image      {image['url']}" for image in post.images], 20, style=None)
        _say_some(["", *post.text.splitlines()], 60, style=None)
    else:
        _say("post       none")
    entries = [f"entry      {it.published} {it.title} {it.url}" for it in preview.entries]
    _say_some(entries, 20, style=None)
    _say_some(preview.problems)


def show_status(status: Status, with_problems: bool) -> None:
    _show_totals(status)
    if status.writer:
        _say(f"{status.writer} is writing it")
    if status.model:
        _say(f"model {status.model[:12]}: {status.model_summary}")
    if (tuning := status.index_tuning) and tuning.effort:
        reached = ", ".join(f"{name} {recall:.2f}" for name, recall in tuning.recalls.items())
        _say(f"search is approximate, in {tuning.effort} lists; recall@10: {reached}")
    if status.rollback:
        _say(f"`tuwen rollback` would go back to model {status.rollback[:12]}")
    for model in status.flagged_models:
        remedy = "`tuwen train --promote` and `tuwen run` replace it"
        advice = remedy if model == status.model else "it is not live"
        _say(f"model {model[:12]} was fitted on forgotten data; {advice}", "yellow")
    _table(
        ("source", "posts", "newest post", "last success", "yield"),
        (
            (item.name, item.posts, item.newest_post or "", _moment(item.last_success), item.yield_)
            for item in status.sources
        ),
    )
    _table(("step", "done", "to do"), ((name, s.done, s.to_do) for name, s in status.steps.items()))
    waiting = [
        f"batch {batch.id[:12]} is not prepared: {batch.posts} posts"
        + f", {batch.since} to {batch.until}" * bool(batch.since)
        for batch in status.batches
        if batch.posts and not batch.is_prepared
    ]
    _say_some(waiting, style=None)
    for item in status.takedowns:
        state = "erased" if item.is_erased else "hidden"
        by = f"by {', '.join(item.by)}: {state}" + f" ({item.note})" * bool(item.note)
        _say(f"takedown {item.id[:12]} of {_moment(item.at)}, {by}")
    for source in status.sources:
        if source.pages_left:
            _say(f"source {source.name}: {source.pages_left} page(s) are left for the next crawl")
        if source.error and not source.problems:
            _say(f"source {source.name}: its last run failed: {source.error}", "yellow")
    _say_some([f"stale: {change}" for change in status.stale])
    _say_some([f"set aside: {record.reason}" for record in status.set_aside])
    _show_held(status)
    for problem in status.problems if with_problems else ():
        _say(problem, "red")


def _show_held(status: Status) -> None:
    lines = [
        f"held: {image.sha256[:12]} ({', '.join(image.numbers)} number)  {image.image_url}"
        + f"  in {image.url}" * bool(image.url)
        + f"  of {image.source}"
        for image in status.held
    ]
    _say_some(lines)
    if lines:
        _say("`tuwen review --to FOLDER` saves them to look at; `tuwen release SHA256` lets one in")
    if released := {image.sha256 for image in status.released}:
        _say(f"{len(released)} image(s) were released; --json lists them")


def show_release(release: Release) -> None:
    for image in release.images:
        _say(f"image {image[:12]} is {'released' if release.is_released else 'no longer released'}")
    if release.is_released and not release.is_indexed:
        _say("the next `tuwen run` makes it searchable")


def show_verdict(verdict: Verdict) -> None:
    _say(f"{verdict.units} units ({decimal(verdict.bytes)}): {len(verdict.damaged)} damaged")
    for damage in verdict.damaged:
        _say(damage.fault, "red")


def show_garbage(garbage: Garbage, dry_run: bool) -> None:
    kinds = Counter(path.partition("/")[0] for path in (*garbage.units, *garbage.files))
    counts = ", ".join(f"{count} of {kind}/" for kind, count in kinds.items())
    verb = "would delete" if dry_run else "deleted"
    _say(f"{verb} {decimal(garbage.bytes)}: {counts}" if kinds else "there is nothing to delete")


def show_rollback(status: Status) -> None:
    _say(f"model {(status.model or '')[:12]} is live again, with its index")
    _show_totals(status)
    if status.steps["index"].to_do:
        _say("`tuwen backfill` or the next run adds what has changed since that index was made")


def show_forgetting(found: Forgetting) -> None:
    lines = [f"post  {post.url or post.id}  {_short(post.title, 40)}" for post in found.posts]
    lines += (f"image {image.sha256[:12]}  {image.url}" for image in found.images)
    _say_some(lines, 50, style=None)
    what = f"{len(found.posts)} post(s) and {len(found.images)} named image(s)"
    if not lines:
        _say("nothing that is stored now matches; check the spelling", "yellow")
    if found.takedown is None:
        _say(f"would forget {what}")
    else:
        state = "erased" if found.is_erased else "hidden, and not yet erased"
        _say(f"takedown {found.takedown[:12]}: {what} {state}; whatever it names is kept out")
    for model in found.flagged_models:
        _say(f"model {model[:12]} was fitted on that; `tuwen status` flags such models", "yellow")


def show_results(results: Iterable[Result]) -> None:
    for result in results:
        _say(f"\n{_short(result.query, 80)}", "bold")
        for place, hit in enumerate(result.hits, 1):
            _say(f"{place:>3}. {hit.score:5.2f}  {_short(hit.title or hit.excerpt, 50)}")
            for address in dict.fromkeys(filter(None, (hit.url, hit.image_url))):
                _say(f"{'':12}{address}", "cyan")
            if byline := " · ".join(map(str, filter(None, (hit.published, hit.author)))):
                _say(f"{'':12}{_short(byline, 50)}", "dim")
            if hit.copies:
                _say(f"{'':12}and {hit.copies} more of this picture", "dim")
            if hit.ocr:
                _say(f"{'':12}writing: {_short(hit.ocr, 40)}", "dim")
        if not result.hits:
            _say("     nothing found")


def show_evaluation(evaluation: Evaluation) -> None:
    from tuwen.evaluation_table import mean_recall_row, remarks, tables_of

    heading = f"On {evaluation.posts} test posts, with 95% intervals."
    _say(" ".join([heading, *remarks(evaluation)]))
    parts = {table.title: table.rows for table in tables_of(evaluation)}
    lines: list[Sequence[str]] = []
    for title, rows in (parts | {"both ways": [mean_recall_row(evaluation)]}).items():
        lines.append([title])
        lines += (
            [f"  {row.name}", *map(" ".join, (row.live, row.untrained, row.gain))] for row in rows
        )
    _table(("", "live", "untrained", "gain"), lines)
    for other in evaluation.other_kinds:
        _say("")
        show_evaluation(other)


def show_entailments(entailments: Entailments) -> None:
    pairs, thresholds = entailments.pairs, entailments.thresholds
    lines = [
        f"{it.label:13} {it.similarity:6.3f}  {it.image}  {_short(it.text, 60)}" for it in pairs
    ]
    _say_some(lines, 20, style=None)
    _say(
        f"neutral from {thresholds.neutral:.3f}, entailment from {thresholds.entailment:.3f}; "
        f"fitted on {thresholds.pairs} {' and '.join(thresholds.splits)} pairs",
        "dim",
    )
    if accuracy := entailments.accuracy:
        which = "test" if accuracy.is_of_test_rows else "labelled"
        _say(f"accuracy {accuracy.per_cent:.1f}% on {accuracy.pairs} {which} pairs", "bold")
        _table(
            ("given", *(f"→{label}" for label in accuracy.confusion)),
            ((given, *counts.values()) for given, counts in accuracy.confusion.items()),
        )


def _show_totals(status: Status) -> None:
    _say(
        f"{status.workspace}: {status.posts} posts and {status.images} images; "
        f"{status.indexed_posts} and {status.indexed_images} are searchable"
    )
    for kind, count in status.other_media.items():
        _say(f"{kind}: {count}, of which {status.indexed_other_media.get(kind, 0)} are searchable")


def _say_some(
    lines: Sequence[str], most: int = 10, command: str = "", style: str | None = "yellow"
) -> None:
    for line in lines[:most]:
        _say(line, style)
    if len(lines) > most:
        where = f"`tuwen {command} --json`" if command else "--json"
        _say(f"and {len(lines) - most} more; {where} lists them all", style)


def _moment(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "never"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(Column(header[0], overflow="fold"), box=None, pad_edge=False)
    for name in header[1:]:
        table.add_column(name, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(plain(str(cell))) for cell in row))
    console().print(table)


def _say(line: str, style: str | None = None) -> None:
    console().print(plain(line), style=style)


def _short(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 1] + "…"
