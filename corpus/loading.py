"""Load a large library without the garbage collector, which would take a quarter of that time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """What is made meanwhile is there to stay, so later collections and the exit pass it over."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
