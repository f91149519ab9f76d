"""What every command shares: its common options, its output, and how errors become exit codes."""

from __future__ import annotations

import inspect
import io
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from flows.setup import Setup


class Invocation:
    def __init__(self, setup: Setup, as_json: bool) -> None:
        from corpus.workspace import Workspace

        self.settings = setup.settings()
        self.workspace = Workspace(setup.workspace)
        self.setup = setup.model_copy(update={"workspace": self.workspace.location})
        self.as_json = as_json
        self.has_answered = False

    def override(self, setting: str, value: str | None) -> None:
        """For an option that stands for a setting, if it was given."""
        if value is not None:
            overrides = [*self.setup.overrides, f"{setting}={value}"]
            self.setup = self.setup.model_copy(update={"overrides": overrides})
            self.settings = self.setup.settings()

    def answer(self, document: dict[str, Any], show: Callable[[], None]) -> None:
        self.has_answered = True
        if self.as_json:
            _print_json(document)
        else:
            show()


def _common_options(
    workspace: Annotated[
        str, typer.Option("--workspace", "-w", metavar="PATH", help="A folder or an s3:// URL.")
    ] = "./workspace",
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", help="The settings file.", show_default="tuwen.toml"),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Override one setting."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Only its signature is used."""


def with_invocation(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, an Invocation, with the options that make one."""

    @wraps(command)
    def invoke(
        workspace: str, config: Path | None, overrides: list[str] | None, as_json: bool, **own: Any
    ) -> None:
        from corpus import progress
        from corpus.errors import TuwenError
        from corpus.records import storable
        from flows.setup import Setup
        from tuwen.terminal import Terminal

        if isinstance(sys.stdout, io.TextIOWrapper):  # cron's locale may be ASCII
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        terminal, invocation = Terminal(), None
        try:
            setup = Setup(workspace=workspace, config=config, overrides=overrides or [])
            invocation = Invocation(setup, as_json)
            with progress.watched_by(terminal):
                command(invocation, **own)
        except KeyboardInterrupt:
            terminal.note(
                "interrupted; what was finished is kept, and the same command goes on from there"
            )
            raise typer.Exit(130) from None
        except BrokenPipeError:
            raise  # as in `| head`; typer ends quietly
        except (TuwenError, OSError) as error:
            terminal.error(str(error))
            if as_json and not (invocation and invocation.has_answered):
                _print_json({"error": storable(str(error))})
            raise typer.Exit(error.exit_code if isinstance(error, TuwenError) else 1) from None

    _, *own = inspect.signature(command, eval_str=True).parameters.values()
    common = inspect.signature(_common_options, eval_str=True).parameters.values()
    invoke.__signature__ = inspect.Signature([*own, *common])  # type: ignore[attr-defined]
    invoke.__annotations__ = {}
    return invoke


def _print_json(document: dict[str, Any]) -> None:
    from pydantic_core import to_json

    print(to_json(document, indent=2).decode(), flush=True)
