"""How steps tell whoever is watching what they are doing. By default nobody is."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]


class Watcher:
    def bar(self, label: str, total: int | None) -> AbstractContextManager[Advance]:
        return nullcontext(lambda _: None)

    def note(self, message: str) -> None:
        pass


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def bar(label: str, total: int | None = None) -> AbstractContextManager[Advance]:
    return (_watcher.get() or Watcher()).bar(label, total)


def note(message: str) -> None:
    (_watcher.get() or Watcher()).note(message)
