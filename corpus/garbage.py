"""Delete what nothing needs.

Kept are the units of the newest snapshot (the rollback target's among them) and of the snapshots
that are being read, the caches, and whatever an unfinished run may still pick up.
"""

import math
import time
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter

from corpus.cache import caches_in
from corpus.inventory import (
    CACHES,
    IN_PROGRESS,
    MADE,
    STATES,
    is_committed,
    needed_units,
    stored_units,
)
from corpus.records import Document
from corpus.settings import DAY
from corpus.store import Stored
from corpus.units import units_of
from corpus.workspace import SNAPSHOTS, Workspace, Writer, snapshot_path

KEPT_SNAPSHOTS = 10
ABANDONED_AFTER = 30 * DAY


class Garbage(Document):
    units: list[str]
    files: list[str]
    """Old snapshots, and the drafts of killed writers."""
    bytes: int


def find_garbage(workspace: Workspace, spare_unfinished: bool = True) -> Garbage:
    newest = workspace.newest_number()
    in_use = {newest} | workspace.snapshots_being_read()
    snapshots = {file.path: file for file in workspace.store.walk(SNAPSHOTS)}
    # What was made since the newest snapshot belongs to a run that has not published it yet.
    published = snapshots[snapshot_path(newest)].modified if newest else 0
    since = published if spare_unfinished else math.inf
    stored = stored_units(workspace, MADE + CACHES + STATES + IN_PROGRESS)
    kept = set(_kept_regardless_of_snapshots(stored, spare_unfinished))
    kept.update(*(needed_units(workspace, workspace.snapshot(number)) for number in in_use))
    units = {
        unit: files
        for unit, files in stored.items()
        if unit not in kept and not _is_draft(unit)
        if _is_old_state(unit, files) or all(file.modified < since for file in files)
    }
    recent = {*in_use, *range(newest, newest - KEPT_SNAPSHOTS, -1)}
    loose = [snapshots[path] for path in snapshots.keys() - set(map(snapshot_path, recent))]
    loose += (
        file
        for unit, files in stored.items()
        for file in files
        if unit not in units and _is_draft(file.path) and file.modified < since
    )
    size = sum(file.size for files in (loose, *units.values()) for file in files)
    return Garbage(units=list(units), files=sorted(file.path for file in loose), bytes=size)


def collect_garbage(writer: Writer, spare_unfinished: bool = True) -> Garbage:
    workspace, store = writer.workspace, writer.workspace.store
    garbage = find_garbage(workspace, spare_unfinished)
    writer.confirm()
    for units, group in groupby(map(partial(units_of, store), garbage.units), itemgetter(0)):
        units.delete(*map(itemgetter(1), group))
    store.delete(*garbage.files)
    if not workspace.snapshots_being_read():
        for cache in (cache for kind in CACHES for cache in caches_in(store, kind)):
            cache.compact()
    return garbage


def _kept_regardless_of_snapshots(
    stored: dict[str, list[Stored]], spare_unfinished: bool
) -> Iterator[str]:
    newest_states: dict[str, str] = {}
    for unit, files in sorted(stored.items()):
        kind, series = unit.partition("/")[0], unit.rpartition("/")[0]
        if not is_committed(unit, files):
            continue
        if kind in STATES:
            newest_states[series] = unit
        is_resumable = spare_unfinished and time.time() - files[0].modified < ABANDONED_AFTER
        if kind in CACHES or (kind in IN_PROGRESS and is_resumable):
            yield unit
    yield from newest_states.values()


def _is_old_state(unit: str, files: list[Stored]) -> bool:
    """Of a unit that is not kept. States go on changing while no snapshot does."""
    return unit.partition("/")[0] in STATES and is_committed(unit, files)


def _is_draft(path: str) -> bool:
    return path.endswith(".draft")
