"""Run a command's flow in a child process, for the Python API.

In the caller's process, Dask's workers would run the caller's script again, and Prefect would take
over its logging.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from corpus import progress
from corpus.child import ChildDiedError, call_in_child
from corpus.errors import TuwenError
from flows.outcome import Outcome
from flows.setup import Setup
from tuwen.invocation import Invocation
from tuwen.terminal import Terminal


def run_command(
    command: str, setup: Setup, options: Mapping[str, object], shows_progress: bool
) -> Outcome:
    """`command` and `options` are as `tuwen.commands.building` names them."""
    try:
        (outcome,) = call_in_child([partial(_perform, command, setup, options, shows_progress)])
    except ChildDiedError as death:
        raise TuwenError(
            f"the process that ran `{command.rstrip('_')}` ended with code {death}; "
            "finished work is kept, and the same call goes on from there"
        ) from None
    return outcome


def watcher(shows_progress: bool) -> progress.Watcher:
    return Terminal() if shows_progress else progress.Watcher()


class _Recording(Invocation):
    def answer(self, document: dict[str, Any], show: Callable[[], None]) -> None:
        self.outcome = Outcome(**document)


def _perform(
    command: str, setup: Setup, options: Mapping[str, object], shows_progress: bool
) -> Outcome:
    from tuwen.commands import building

    try:
        invocation = _Recording(setup, as_json=False)
        with progress.watched_by(watcher(shows_progress)):
            inspect.unwrap(getattr(building, command))(invocation, **options)
        return invocation.outcome
    except OSError as error:
        raise TuwenError(str(error)) from None
