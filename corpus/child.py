"""Make calls in a fresh process, which ends when this one does."""

import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from corpus.errors import TuwenError

Result = TypeVar("Result")


class ChildDiedError(Exception):
    """Its argument is the exit code, or minus the signal."""


def start_child(module: str) -> "subprocess.Popen[bytes]":
    """With unbuffered pipes. The module is to call `end_with_parent` once it has read its input."""
    # -P keeps the user's folders from being imported; in a group of its own, it leaves us Ctrl-C.
    command, pipe = [sys.executable, "-P", "-m", module], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, process_group=0)


def send_to(child: "subprocess.Popen[bytes]", message: object) -> None:
    """Pickled. That the child has died shows when its answer is read."""
    assert child.stdin
    with suppress(BrokenPipeError), open(child.stdin.fileno(), "wb", closefd=False) as pipe:
        pickle.dump(message, pipe)


def receive() -> Any:
    """In the child, what `send_to` has sent."""
    with open(0, "rb", closefd=False) as pipe:
        return pickle.load(pipe)


def end_with_parent() -> threading.Thread:
    """Every step can be killed at any moment."""

    def watch() -> None:
        with suppress(OSError):
            os.read(0, 1)
        os._exit(1)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    return watcher


def call_in_child(calls: Sequence[Callable[[], Result]]) -> Iterator[Result]:
    """Their results, as they come. The first error is raised here."""
    with start_child(__name__) as child:
        assert child.stdout
        send_to(child, calls)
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


def _serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # whatever a library prints must not reach the parent's pipe
        try:
            calls = receive()
            end_with_parent()
            for call in calls:
                answers.write(pickle.dumps((call(), None)))
                answers.flush()
        except Exception as error:
            if not isinstance(error, TuwenError):
                error.add_note(f"In the child process:\n{traceback.format_exc()}")
            answers.write(pickle.dumps((None, error)))


if __name__ == "__main__":
    _serve()
