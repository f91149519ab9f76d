"""The `export` commands."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tuwen.commands.options import Since, Until, local, read_period
from tuwen.invocation import Invocation, with_invocation

app = typer.Typer(help="Copy data out of the workspace.", no_args_is_help=True)


class SplitName(StrEnum):
    train = "train"
    val = "val"
    test = "test"


@app.command()
@with_invocation
def posts(
    invocation: Invocation,
    to: Annotated[
        Path | None, typer.Option(help="A .parquet, .jsonl or .csv file.", callback=local)
    ] = None,
) -> None:
    """Print the current posts as JSON, or write them to a file."""
    from tuwen.export import post_records, write_document, write_file

    with invocation.workspace.reading() as snapshot:
        records = post_records(invocation.workspace, snapshot)
        if to is None:
            write_document(records, sys.stdout)
            return
        count = write_file(records, to)
    invocation.answer({"file": str(to), "count": count}, lambda: print(f"{to}: {count} posts"))


@app.command()
@with_invocation
def shards(
    invocation: Invocation,
    to: Annotated[
        Path, typer.Option(metavar="FOLDER", help="A new or empty folder.", callback=local)
    ],
    source: Annotated[list[str] | None, typer.Option(help="Only this source's posts.")] = None,
    since: Since = None,
    until: Until = None,
    split: Annotated[list[SplitName] | None, typer.Option(help="Only this split.")] = None,
) -> None:
    """Write a frozen WebDataset, with checksums and a dataset card."""
    from tuwen.export_shards import Choice, export_shards

    first, last = read_period(since, until)
    splits = tuple(name.value for name in split or ())
    choice = Choice(since=first, until=last, sources=tuple(source or ()), splits=splits)
    done = export_shards(invocation.workspace, invocation.settings, choice, to)
    summary = f"{done.samples} samples of {done.posts} posts in {len(done.shards)} shard(s)"
    invocation.answer(dict(done), lambda: print(f"{done.folder}: {summary}"))
