"""Make calls in a fresh process, which ends when this one does."""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from corpus.errors import TuwenError

Result = TypeVar("Result")


class ChildDiedError(Exception):
    """Its argument is the exit code, or minus the signal."""


def call_in_child(calls: Sequence[Callable[[], Result]]) -> Iterator[Result]:
    """Their results, as they come. The first error is raised here."""
    # -P keeps the user's folders from being imported; in a group of its own, it leaves us Ctrl-C.
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, process_group=0
    ) as child:
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError), open(child.stdin.fileno(), "wb", closefd=False) as pipe:
            pickle.dump(calls, pipe)
        with open(child.stdout.fileno(), "rb", closefd=False) as answers:
            for _ in calls:
                try:
                    result, error = pickle.load(answers)
                except (EOFError, pickle.UnpicklingError):
                    raise ChildDiedError(child.wait()) from None
                if error:
                    child.wait()
                    raise error
                yield result
        child.wait()


def _end_with_parent() -> None:
    """Every step can be killed at any moment."""
    with suppress(OSError):
        os.read(0, 1)
    os._exit(1)


def _serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # whatever a library prints must not reach the parent's pipe
        try:
            calls = pickle.load(sys.stdin.buffer)
            threading.Thread(target=_end_with_parent, daemon=True).start()
            for call in calls:
                answers.write(pickle.dumps((call(), None)))
                answers.flush()
        except Exception as error:
            if not isinstance(error, TuwenError):
                error.add_note(f"In the child process:\n{traceback.format_exc()}")
            answers.write(pickle.dumps((None, error)))


if __name__ == "__main__":
    _serve()
