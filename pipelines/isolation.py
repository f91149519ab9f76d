"""Run a task so that a record which crashes its process is found, and takes one worker at most.

Each attempt leaves a mark in the workspace until it ends. A task that finds the mark of an earlier
one runs in a child process. If that dies too, its inputs are tried one by one.
"""

import json
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from corpus.child import ChildDiedError, call_in_child
from corpus.crashes import note_crash
from corpus.errors import TuwenError
from corpus.store import Store
from pipelines.tasks import FallibleTask, Task

ATTEMPTS = "attempts"


def attempt(task: Task, threads: int) -> None:
    """Commits its unit, or notes the records that keep it from that."""
    store, is_finished = task.target[0].store, True
    try:
        if _mark(task):
            task.run(threads)
        else:
            is_finished = _run_apart(task, threads)
    finally:
        if is_finished:
            store.delete(_path(task))


def mark_suspects(tasks: Sequence[Task]) -> None:
    """Those that take up work during which an earlier run died, perhaps dealt out otherwise."""
    units, _ = tasks[0].target
    folder = f"{ATTEMPTS}/{units.kind}"
    begun: set[str] = set()
    for name in units.store.list(folder):
        with suppress(FileNotFoundError):  # a cluster may still be at work for a killed driver
            begun.update(json.loads(units.store.read(f"{folder}/{name}")))
    for task in tasks if begun else ():
        if not begun.isdisjoint(task.pieces):
            _mark(task)


def clear_marks(store: Store) -> None:
    store.delete_folder(ATTEMPTS)


def _mark(task: Task) -> bool:
    return task.target[0].store.put(_path(task), json.dumps(task.pieces).encode())


def _path(task: Task) -> str:
    units, name = task.target
    return f"{ATTEMPTS}/{units.kind}/{name}"


def _run_apart(task: Task, threads: int) -> bool:
    """Whether it made its unit."""
    whole = [partial(task.run, threads)]
    if _first_death(whole) is None:
        return True
    if isinstance(task, FallibleTask) and (crashing := dict(_crashing_inputs(task, threads))):
        for key, how in crashing.items():
            for record in task.records_behind(key):
                note_crash(task.target[0].store, record, f"it crashes the worker ({how})")
        return False
    if death := _first_death(whole):
        raise _kept_dying(death[1])
    return True


def _crashing_inputs(task: FallibleTask, threads: int) -> Iterator[tuple[str, str]]:
    """Those that end a process twice, in which a harmless input has just gone through."""

    def first_to_crash(keys: Sequence[str]) -> tuple[int, str] | None:
        death = _first_death([partial(task.rehearse, key, threads) for key in (None, *keys)])
        if death and death[0] == 0:
            raise _kept_dying(death[1])
        return death and (death[0] - 1, death[1])

    left = task.inputs()
    while left and (death := first_to_crash(left)):
        suspect, left = left[death[0]], left[death[0] + 1 :]
        if again := first_to_crash([suspect]):
            yield suspect, again[1]


def _first_death(calls: Sequence[Callable[[], None]]) -> tuple[int, str] | None:
    """The place of the call that ended their process, and how it ended."""
    survived = 0
    try:
        for _ in call_in_child(calls):
            survived += 1
    except ChildDiedError as death:
        (code,) = death.args
        return survived, f"exit code {code}" if code >= 0 else f"{signal.strsignal(-code)}"
    return None


def _kept_dying(how: str) -> TuwenError:
    return TuwenError(
        f"a worker keeps dying ({how}) and no one record is the cause, so it may lack memory; "
        "finished work is kept, so run the command again with fewer workers on each machine"
    )
