"""Progress bars and messages, on stderr."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from corpus.progress import Advance, Watcher

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Crawled text must not be able to steer the terminal."""
    return CONTROL_CHARACTERS.sub("", text)


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


class Terminal(Watcher):
    def __init__(self) -> None:
        self._console = console(stderr=True)

    @contextmanager
    def bar(self, label: str, total: int | None) -> Iterator[Advance]:
        """In a log file, a bar is one line when its work ends."""
        columns = (
            TextColumn("{task.description:<28}", markup=False),
            BarColumn(24),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
        )
        with Progress(*columns, console=self._console, redirect_stdout=False) as bars:
            task = bars.add_task(plain(label), total=total)
            yield lambda count: bars.advance(task, count)
            if total is None:
                done = bars.tasks[0].completed or 1
                bars.update(task, total=done, completed=done)

    def note(self, message: str) -> None:
        self._console.print(plain(message), style="yellow")

    def error(self, message: str) -> None:
        self._console.print(f"error: {plain(message)}", style="red")
