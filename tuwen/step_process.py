"""Run a command's flow in a child process, for the Python API.

In the caller's process, Dask's workers would run the caller's script again, and Prefect would take
over its logging.
"""

import inspect
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from corpus import progress
from corpus.errors import TuwenError
from flows.outcome import Outcome
from flows.setup import Setup
from tuwen.invocation import Invocation
from tuwen.terminal import Terminal


def run_command(
    command: str, setup: Setup, options: Mapping[str, object], shows_progress: bool
) -> Outcome:
    """`command` and `options` are as `tuwen.commands.building` names them."""
    # -P keeps the user's folders from being imported; in a group of its own, it leaves us Ctrl-C.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        process_group=0,
    ) as child:
        assert child.stdin and child.stdout
        try:
            pickle.dump((command, setup, options, shows_progress), child.stdin)
            child.stdin.flush()
            result: Outcome | TuwenError = pickle.load(child.stdout)
        except (EOFError, BrokenPipeError):
            raise TuwenError(
                f"the process that ran `{command.rstrip('_')}` ended with code {child.wait()}; "
                "finished work is kept, and the same call goes on from there"
            ) from None
        child.wait()
    if isinstance(result, TuwenError):
        raise result
    return result


def watcher(shows_progress: bool) -> progress.Watcher:
    return Terminal() if shows_progress else progress.Watcher()


class _Recording(Invocation):
    def answer(self, document: dict[str, Any], show: Callable[[], None]) -> None:
        self.outcome = Outcome(**document)


def _perform(
    command: str, setup: Setup, options: Mapping[str, object], shows_progress: bool
) -> Outcome | TuwenError:
    from tuwen.commands import building

    try:
        invocation = _Recording(setup, as_json=False)
        with progress.watched_by(watcher(shows_progress)):
            inspect.unwrap(getattr(building, command))(invocation, **options)
        return invocation.outcome
    except TuwenError as error:
        return error
    except OSError as error:
        return TuwenError(str(error))


def _end_with_parent() -> None:
    """Every step can be killed at any moment."""
    with suppress(OSError):
        os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as to_parent:
        os.dup2(2, 1)  # whatever a library prints must not reach the parent's pipe
        job = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        pickle.dump(_perform(*job), to_parent)
