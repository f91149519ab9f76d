"""For one query, the rows of each gallery whose vectors seem nearest."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from modeling.engine import Floats, Ints
from retrieval.gallery import MIN_APPROXIMATE_ROWS, Gallery
from retrieval.scope import Part

Proposal = tuple[Ints, Floats]
"""Rows, and their products with the query."""


def propose(
    parts: Sequence[tuple[Part, Floats]], lists: int, depth: int
) -> Mapping[Gallery, Proposal]:
    """Each part comes with the query's vector for it. `depth` is for each segment."""
    groups: dict[object, list[tuple[Part, Floats]]] = defaultdict(list)
    for part, query in parts:
        groups[part.gallery.listed and part.gallery.listed.neighbours].append((part, query))
    return dict(one for group in groups.values() for one in _propose(group, lists, depth))


def _propose(
    group: Sequence[tuple[Part, Floats]], lists: int, depth: int
) -> Iterator[tuple[Gallery, Proposal]]:
    """They share their inverted lists, or have none."""
    (first, query), depth = group[0], depth * len(group)
    count = sum(int(np.count_nonzero(part.admitted)) for part, _ in group)
    if not first.gallery.listed or count < max(MIN_APPROXIMATE_ROWS, 2 * depth):
        for part, query in group:
            rows = np.flatnonzero(part.admitted)
            yield part.gallery, (rows, part.gallery.vectors.products(query, rows)[0])
        return
    neighbours = first.gallery.listed.neighbours
    places = [(part, listed.start) for part, _ in group if (listed := part.gallery.listed)]
    admitted = None
    if count < len(neighbours):
        admitted = np.zeros(len(neighbours), bool)
        for part, start in places:
            admitted[start : start + len(part.gallery)] = part.admitted
    rows, products = neighbours.nearest(query, lists, depth, admitted)
    for part, start in places:
        is_own = (start <= rows) & (rows < start + len(part.gallery))
        yield part.gallery, (rows[is_own] - start, products[is_own])
