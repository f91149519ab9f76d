"""Check every stored file against its checksum."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from corpus import progress
from corpus.errors import DamagedError
from corpus.inventory import (
    CACHES,
    IN_PROGRESS,
    MADE,
    STATES,
    is_committed,
    listed_units,
    parts_of,
    stored_units,
)
from corpus.records import Document
from corpus.store import Store
from corpus.units import units_of
from corpus.workspace import Workspace

THREADS = 4


class Damage(Document):
    unit: str
    fault: str


class Verdict(Document):
    units: int
    bytes: int
    damaged: list[Damage]


def verify(workspace: Workspace) -> Verdict:
    """Changes no unit. The damaged ones are noted for the next writer."""
    with workspace.reading() as snapshot:
        needed = listed_units(snapshot)
        for pair in snapshot.searchable:
            with suppress(DamagedError):  # the index itself is reported below
                needed |= parts_of(workspace, pair.index)
        stored = stored_units(workspace, (*MADE, *CACHES, *STATES, *IN_PROGRESS, "takedowns"))
        units = sorted(needed | {unit for unit in stored if is_committed(unit, stored[unit])})
        errors = []
        with (
            progress.bar("verify: units", len(units)) as advance,
            ThreadPoolExecutor(THREADS) as pool,
        ):
            for error in pool.map(lambda unit: find_damage(workspace.store, unit), units):
                # A writer may be deleting what our snapshot does not need.
                if error and (error.unit in needed or workspace.store.exists(f"{error.unit}.json")):
                    errors.append(error)
                advance(1)
    for error in errors:
        workspace.note_damage(error)
    return Verdict(
        units=len(units),
        bytes=sum(file.size for unit in units for file in stored.get(unit, ())),
        damaged=[Damage(unit=error.unit, fault=error.fault) for error in errors],
    )


def find_damage(store: Store, unit: str) -> DamagedError | None:
    units, name = units_of(store, unit)
    store.drop_copy(f"{unit}.json")
    try:
        faults = units[name].faults()
    except DamagedError as error:
        return error
    return DamagedError(unit, "; ".join(faults.values())) if faults else None
