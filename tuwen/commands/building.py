"""The commands that run a flow."""

from pathlib import Path
from typing import Annotated, Any

import typer

from corpus.loading import loading
from tuwen.commands.options import Column, DryRun, Encoding, Since, Until, Wait, read_period
from tuwen.invocation import Invocation, with_invocation

app = typer.Typer()

Targets = Annotated[
    list[str] | None,
    typer.Argument(help="URLs, paths or names of sources; by default the sources in the settings."),
]
Full = Annotated[
    bool, typer.Option("--full", help="Walk every page, going on where the last such walk stopped.")
]
Budget = Annotated[
    str | None, typer.Option(metavar="TIME", help="Stop crawling after this long, such as 90m.")
]
ConfirmRemovals = Annotated[
    bool,
    typer.Option("--confirm-removals", help="Remove vanished posts even if they are over 10%."),
]


@app.command()
@with_invocation
def demo(
    invocation: Invocation,
    port: Annotated[int, typer.Option(min=1, max=65535, help="For the site, on loopback.")] = 18642,
) -> None:
    """Run every step on a bundled fictional site, and show searches."""
    with loading():
        from tuwen.demo.tour import tour

    tour(invocation, port)


@app.command()
@with_invocation
def run(
    invocation: Invocation,
    targets: Targets = None,
    full: Full = False,
    budget: Budget = None,
    confirm_removals: ConfirmRemovals = False,
    encoding: Encoding = None,
    column: Column = None,
    retry_crashed: Annotated[
        bool, typer.Option("--retry-crashed", help="Try again the records that crashed a worker.")
    ] = False,
    dry_run: DryRun = False,
    wait: Wait = None,
) -> None:
    """Run every step, doing only what is missing."""
    crawling = {"full": full, "budget": budget, "confirm_removals": confirm_removals}
    importing = {"encoding": encoding, "columns": column}
    options = importing | crawling | {"retry_crashed": retry_crashed}
    _start(invocation, "run", dry_run, wait, targets=targets, **options)


@app.command()
@with_invocation
def crawl(
    invocation: Invocation,
    targets: Targets = None,
    full: Full = False,
    budget: Budget = None,
    confirm_removals: ConfirmRemovals = False,
    preview: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Show what one page would give, and store nothing."),
    ] = None,
    dry_run: DryRun = False,
    wait: Wait = None,
) -> None:
    """Get new, edited and removed posts from sites."""
    if preview is not None:
        _preview(invocation, preview)
        return
    crawling = {"full": full, "budget": budget, "confirm_removals": confirm_removals}
    _start(invocation, "crawl", dry_run, wait, targets=targets, **crawling)


@app.command("import")
@with_invocation
def import_(
    invocation: Invocation,
    targets: Targets = None,
    encoding: Encoding = None,
    column: Column = None,
    dry_run: DryRun = False,
    wait: Wait = None,
) -> None:
    """Get posts from tables, folders of images, or shards.

    Tables are CSV, TSV, JSONL, xlsx or Parquet. In a folder, captions come from x.txt beside x.jpg
    or from metadata.csv. Shards are WebDataset tars or Chinese-CLIP's SPLIT_imgs.tsv.
    A table or a shard may be a URL, and so may the images, videos and sounds that a table names.
    """
    _start(invocation, "import_", dry_run, wait, targets=targets, encoding=encoding, columns=column)


@app.command()
@with_invocation
def prepare(invocation: Invocation, dry_run: DryRun = False, wait: Wait = None) -> None:
    """OCR the images, segment the text and write WebDataset shards."""
    _start(invocation, "prepare", dry_run, wait)


@app.command()
@with_invocation
def train(
    invocation: Invocation,
    promote: Annotated[
        bool, typer.Option("--promote", help="Accept it even if it is worse, or was rolled back.")
    ] = False,
    dry_run: DryRun = False,
    wait: Wait = None,
) -> None:
    """Fit a model to the shards."""
    _start(invocation, "train", dry_run, wait, promote=promote)


@app.command()
@with_invocation
def embed(invocation: Invocation, dry_run: DryRun = False, wait: Wait = None) -> None:
    """Compute the shards' vectors with the model."""
    _start(invocation, "embed", dry_run, wait)


@app.command()
@with_invocation
def index(invocation: Invocation, dry_run: DryRun = False, wait: Wait = None) -> None:
    """Index the vectors and words, and make the result live."""
    _start(invocation, "index", dry_run, wait)


@app.command()
@with_invocation
def backfill(
    invocation: Invocation,
    since: Since = None,
    until: Until = None,
    batch: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this batch; `status` lists them.")
    ] = None,
    dry_run: DryRun = False,
    wait: Wait = None,
) -> None:
    """Add crawled or imported posts to the live index, without training."""
    first, last = read_period(since, until)
    _start(invocation, "backfill", dry_run, wait, since=first, until=last, batches=batch)


@app.command()
@with_invocation
def schedule(
    invocation: Invocation,
    cron: Annotated[
        str | None, typer.Option(help="When the whole run starts.", show_default="0 2 * * *")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="Such as Asia/Shanghai.", show_default="this machine's")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Of the deployments.", show_default="the workspace's")
    ] = None,
) -> None:
    """Serve Prefect deployments: the whole run on a cron, the backfill, and each step."""
    from corpus import progress
    from flows.deployments import Schedule

    invocation.override("schedule.cron", cron)
    invocation.override("schedule.timezone", timezone)
    served = Schedule(invocation.setup.from_any_folder, invocation.settings.schedule, name)
    if not invocation.settings.sources:
        progress.note("the settings name no source, so the scheduled run takes in nothing new")
    lines = [f"{served.names[0]} starts at {served.cron} ({served.timezone})", *served.names[1:]]
    invocation.answer(
        {"deployments": served.names, "cron": served.cron, "timezone": served.timezone},
        lambda: print(
            *lines, "Start any of them with: prefect deployment run NAME", sep="\n", flush=True
        ),
    )
    served.serve()


def _start(
    invocation: Invocation, flow: str, dry_run: bool, wait: str | None, **parameters: Any
) -> None:
    invocation.override("writer.wait", wait)
    _check_targets(invocation, flow, parameters.get("targets") or [])
    (_plan if dry_run else _run)(invocation, flow, parameters)


def _check_targets(invocation: Invocation, flow: str, targets: list[str]) -> None:
    from corpus.errors import InputError
    from corpus.settings import IMPORTED_URLS

    for source in map(invocation.settings.source_for, targets):
        if (flow, bool(source.urls)) in (("crawl", False), ("import_", True)):
            if isinstance(source.path, Path) and not source.path.exists():
                raise InputError(
                    f"{source.path.name} is not a URL, which starts with http:// or https://"
                )
            right = "crawl" if source.urls else "import"
            hint = f" (a URL to import ends in {', '.join(IMPORTED_URLS)})" if source.urls else ""
            raise InputError(
                f"{source.name} is for `tuwen {right}`; `tuwen run` takes both kinds{hint}"
            )


def _preview(invocation: Invocation, url: str) -> None:
    from crawler.step import preview
    from tuwen.display import show_preview

    result = preview(invocation.workspace, url, invocation.settings)
    invocation.answer(dict(result), lambda: show_preview(result))


def _plan(invocation: Invocation, flow: str, parameters: dict[str, Any]) -> None:
    from corpus.selection import Selection
    from flows.planning import plan
    from tuwen.display import show_plan

    given = parameters.get
    settings = invocation.settings.with_targets(
        given("targets") or (), given("encoding"), given("budget"), given("columns")
    )
    selection = Selection(
        since=given("since"), until=given("until"), batches=given("batches") or ()
    )
    full, retry_crashed = given("full", False), given("retry_crashed", False)
    steps = plan(flow, invocation.workspace, settings, full, selection, retry_crashed)
    invocation.answer({"dry_run": True, "steps": steps}, lambda: show_plan(steps))


def _run(invocation: Invocation, flow: str, parameters: dict[str, Any]) -> None:
    with loading():
        from flows import main
        from flows.outcome import Outcome, SourcesFailedError
        from flows.server import reporting
        from tuwen.display import show_outcome
        from tuwen.status import read_status

    def answer(outcome: Outcome) -> None:
        workspace, settings = invocation.workspace, invocation.settings
        invocation.answer(
            dict(outcome), lambda: show_outcome(outcome, read_status(workspace, settings))
        )

    try:
        with reporting():
            answer(getattr(main, flow)(invocation.setup, **parameters))
    except SourcesFailedError as error:
        answer(error.outcome)
        raise
