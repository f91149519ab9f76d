"""Which segments an index keeps, which posts each of them hides, and what the new ones hold."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpus.indexes import Contents
from corpus.keys import ABSENT, Keys, KeyTable, to_keys, to_names
from corpus.posts import current_columns
from corpus.units import Units
from corpus.workspace import Workspace
from retrieval.assembly import EXACT_ROWS
from retrieval.index import segment_name, stamps_in
from retrieval.segment import POST_ROWS, SEGMENT_ROWS, Segment, is_small

SMALL_SEGMENTS = 8

Run = dict[str, Keys]
"""The stamps of a segment's posts, by the unit that holds them."""


class Layout(NamedTuple):
    kept: dict[str, set[str]]
    """Segments of the live index, each with the stamps that it hides."""
    new: dict[str, Run]
    merged: int
    """Live segments that were too small or too much outdated to keep, or that a release alters."""
    has_large: bool
    """Whether a new segment will need a cover."""


class Current:
    """The current posts, numbered through their units, and the segment that shows each."""

    def __init__(self, units: Units, names: Sequence[str]) -> None:
        self._stamps: dict[str, Keys] = {}
        self._numbers, rows, count = KeyTable(), [np.zeros(0, np.int32)], 0
        for unit, own in current_columns(units, names, "stamp", "pairs"):
            stamps = self._stamps[unit.name] = to_keys(own["stamp"])
            self._numbers.add(stamps, np.arange(count, count := count + len(stamps), dtype="i4"))
            rows.append(POST_ROWS + np.array(own["pairs"], np.int32))
        self.rows = np.concatenate(rows)
        self.is_shown = np.zeros(count, bool)

    def show(self, stamps: Keys) -> tuple[NDArray[np.int32], Keys]:
        """The numbers of those that no segment shows yet, and the rest, which are to be hidden."""
        numbers = self._numbers.find(stamps)
        is_new = numbers != ABSENT
        is_new[is_new] = ~self.is_shown[numbers[is_new]]
        self.is_shown[numbers[is_new]] = True
        return numbers[is_new], stamps[~is_new]

    def unshown(self) -> Iterator[tuple[str, Keys, int]]:
        """Each unit that has any, oldest first, with their stamps and their size in rows."""
        end = len(self.rows)
        for unit, stamps in reversed(self._stamps.items()):
            own, end = slice(end - len(stamps), end), end - len(stamps)
            if (is_missing := ~self.is_shown[own]).any():
                yield unit, stamps[is_missing], int(self.rows[own][is_missing].sum())


def lay_out(
    workspace: Workspace,
    wanted: Contents,
    base: Contents | None,
    units: Units,
    names: Sequence[str],
) -> Layout:
    """For the current posts of some shards, or of their batches."""
    current, segments = Current(units, names), workspace.segments
    shown, hidden = {}, {}
    for name in base.segments if base else ():
        shown[name], hidden[name] = current.show(stamps_in(segments[name]))
    small = {name for name in shown if is_small(current.rows[shown[name]].sum())}
    dropped = small if len(small) >= SMALL_SEGMENTS else set()
    dropped |= {name for name in shown if len(hidden[name]) > len(shown[name])}
    if base and (treated := {key for key, _ in base.admitted.items() ^ wanted.admitted.items()}):
        dropped |= {name for name in shown if Segment(segments[name]).mentions(treated)}
    for name in dropped:
        current.is_shown[shown[name]] = False
    runs = list(_runs(current))
    return Layout(
        kept={name: set(to_names(hidden[name])) for name in hidden if name not in dropped},
        new={segment_name(wanted, _stamps_of(run)): run for run, _ in runs},
        merged=len(dropped),
        has_large=any(rows > EXACT_ROWS for _, rows in runs),
    )


def _runs(current: Current) -> Iterator[tuple[Run, int]]:
    run: Run = {}
    rows = 0
    for unit, stamps, size in current.unshown():
        run[unit], rows = stamps, rows + size
        if rows >= SEGMENT_ROWS:
            yield run, rows
            run, rows = {}, 0
    if run:
        yield run, rows


def _stamps_of(run: Mapping[str, Keys]) -> Iterator[str]:
    return (stamp for stamps in run.values() for stamp in to_names(stamps))
