"""The commands that look after a workspace. None of them is a flow."""

from pathlib import Path
from typing import Annotated

import typer

from tuwen.commands.options import DryRun, Wait, local
from tuwen.invocation import Invocation, with_invocation

app = typer.Typer()


@app.command()
@with_invocation
def status(
    invocation: Invocation,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 if a source is stale, failing or collapsed.")
    ] = False,
) -> None:
    """Show what the workspace holds, how each source is doing, and what is left to do."""
    from corpus.errors import TuwenError
    from tuwen.display import show_status
    from tuwen.status import read_status

    found = read_status(invocation.workspace, invocation.settings)
    invocation.answer(dict(found), lambda: show_status(found, with_problems=not check))
    if check and found.problems:
        raise TuwenError("\n".join(found.problems))


@app.command()
@with_invocation
def verify(invocation: Invocation) -> None:
    """Check every file against its checksum. The next run repairs what is damaged."""
    from corpus.errors import WorkspaceError
    from corpus.verification import verify
    from tuwen.display import show_verdict

    verdict = verify(invocation.workspace)
    invocation.answer(dict(verdict), lambda: show_verdict(verdict))
    if verdict.damaged:
        advice = "the next `tuwen run` repairs them"
        if any(damage.unit.startswith("batches/") for damage in verdict.damaged):
            advice += ". A batch holds originals: if you have a backup, restore its files first"
        raise WorkspaceError(f"{len(verdict.damaged)} unit(s) are damaged; {advice}")


@app.command()
@with_invocation
def gc(invocation: Invocation, dry_run: DryRun = False, wait: Wait = None) -> None:
    """Delete what is not live, being read, in flight or the rollback target."""
    from corpus.garbage import find_garbage
    from flows import steps
    from modeling.machine_copies import collect_garbage_and_copies
    from tuwen.display import show_garbage

    invocation.override("writer.wait", wait)
    if dry_run:
        with invocation.workspace.reading():
            garbage = find_garbage(invocation.workspace)
    else:
        with steps.started(invocation.workspace.location, invocation.settings) as run:
            steps.upkeep(run)
            garbage = collect_garbage_and_copies(run.writer)
    invocation.answer({"dry_run": dry_run, **dict(garbage)}, lambda: show_garbage(garbage, dry_run))


@app.command()
@with_invocation
def rollback(invocation: Invocation, wait: Wait = None) -> None:
    """Make the previous model and its index live again."""
    from flows import steps
    from retrieval.upkeep import roll_back
    from tuwen.display import show_rollback
    from tuwen.status import read_status

    invocation.override("writer.wait", wait)
    with steps.started(invocation.workspace.location, invocation.settings) as run:
        steps.upkeep(run)
        live = roll_back(run.writer, invocation.settings.backbone)
    now = read_status(invocation.workspace, invocation.settings)
    document = {**dict(live), "indexed_posts": now.indexed_posts, "posts": now.posts}
    invocation.answer(document, lambda: show_rollback(now))


@app.command()
@with_invocation
def forget(
    invocation: Invocation,
    url: Annotated[list[str] | None, typer.Option(help="A post's or an image's address.")] = None,
    author: Annotated[list[str] | None, typer.Option(help="Every post with this byline.")] = None,
    source: Annotated[list[str] | None, typer.Option(help="Every post of this source.")] = None,
    image: Annotated[
        list[str] | None, typer.Option(help="A file or a SHA-256; it leaves every post.")
    ] = None,
    phrase: Annotated[
        list[str] | None, typer.Option(help="Every post that says it, every image that shows it.")
    ] = None,
    note: Annotated[str | None, typer.Option(help="Why; `status` shows it.")] = None,
    lift: Annotated[
        str | None, typer.Option(metavar="ID", help="End a takedown, so that posts may return.")
    ] = None,
    dry_run: DryRun = False,
    wait: Wait = None,
) -> None:
    """Hide posts or images at once, erase them everywhere, and keep them out."""
    from corpus.errors import InputError
    from corpus.takedowns import lift_takedown
    from tuwen import forget as takedowns
    from tuwen.display import show_forgetting

    invocation.override("writer.wait", wait)
    workspace, settings = invocation.workspace, invocation.settings
    named = [values or [] for values in (url, image, author, source, phrase)]
    if lift is not None:
        if any(named) or dry_run:
            raise InputError("--lift goes with no other option of `forget`")
        with workspace.writing(create=False, wait=settings.writer.wait) as writer:
            lifted = lift_takedown(writer, lift)
        message = f"takedown {lifted} is lifted; the next crawl or import brings back what it named"
        invocation.answer({"lifted": lifted}, lambda: print(message))
        return
    marks = takedowns.marks_for(settings, *named)
    if source:
        takedowns.check_sources(workspace, settings, source)
        marks = takedowns.with_other_names(workspace, settings, marks)
    if dry_run:
        found = takedowns.preview(workspace, marks)
    else:
        found = takedowns.forget(workspace, settings, marks, note)
    invocation.answer({"dry_run": dry_run, **dict(found)}, lambda: show_forgetting(found))


@app.command()
@with_invocation
def review(
    invocation: Invocation,
    to: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Where the pictures go.", callback=local)
    ],
    images: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SHA256]...", help="Or their beginnings; by default all held."),
    ] = None,
) -> None:
    """Save held images to a folder, to look at before releasing or forgetting them."""
    from tuwen.held import save_for_review

    files = save_for_review(invocation.workspace, images or (), to.expanduser())
    invocation.answer({"files": files}, lambda: print(f"{to}: {len(files)} image(s)"))


@app.command()
@with_invocation
def release(
    invocation: Invocation,
    images: Annotated[list[str], typer.Argument(metavar="SHA256...", help="Or their beginnings.")],
    undo: Annotated[bool, typer.Option("--undo", help="Hold them again.")] = False,
    wait: Wait = None,
) -> None:
    """Let held images into search, training and exports. Their OCR text stays masked."""
    from tuwen import held
    from tuwen.display import show_release

    invocation.override("writer.wait", wait)
    done = held.release(invocation.workspace, invocation.settings, images, undo)
    invocation.answer(dict(done), lambda: show_release(done))
