"""Options that several commands take."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corpus.columns import COLUMNS

if TYPE_CHECKING:
    from datetime import date

Encoding = Annotated[
    str | None,
    typer.Option(help="Of imported tables and captions, such as gb18030.", show_default="utf-8"),
]
Column = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=NAME",
        help=f"Read a table's column NAME as one of {', '.join(COLUMNS)}, as in text=备注. "
        "May be repeated; without NAME, none is read as that.",
    ),
]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="Published on or after.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="Published on or before.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and do nothing.")]
Wait = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Queue this long behind another writer, such as 2h."),
]


def local(path: Path | None) -> Path | None:
    """The callback of an option that names what to write."""
    if path and path.parts and re.fullmatch(r"[a-z0-9]+:", path.parts[0]):
        raise typer.BadParameter("give a path on this machine, and not a URL")
    return path


def read_period(since: str | None, until: str | None) -> tuple[date | None, date | None]:
    from corpus.dates import read_date

    return (
        None if since is None else read_date("--since", since),
        None if until is None else read_date("--until", until),
    )
