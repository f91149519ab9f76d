"""A few queries of one direction with what they found, chosen by rule and so not flattering."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeling.engine import Ints
from modeling.metrics import Direction, Outcomes

QUERIES = 5
TOP = 5


class Found(NamedTuple):
    key: str
    rank: int
    is_match: bool


class Example(NamedTuple):
    query: str
    rank: int
    untrained_rank: int
    found: list[Found]
    """The top results, and then the best true match if it is not among them."""


class Examples(NamedTuple):
    hits: list[Example]
    """Queries whose first result is a true match."""
    misses: list[Example]
    """Evenly spaced, from the nearest miss to the worst."""


def pick_examples(
    direction: Direction,
    live: Outcomes,
    untrained: Outcomes,
    queries: Sequence[str],
    gallery: Sequence[str],
) -> Examples:
    matches = direction.matches.tocsr()

    def example(at: int) -> Example:
        row = live.rows[at]
        scores = direction.scores_for(slice(row, row + 1))[0]
        is_match = matches[[row]].toarray()[0]
        order = np.lexsort((is_match, -scores))  # a tie counts against a match, as in the figures
        best = int(is_match[order].argmax())
        places = sorted({*range(min(TOP, len(order))), best})
        found = [Found(gallery[order[n]], n + 1, bool(is_match[order[n]])) for n in places]
        return Example(queries[row], best + 1, int(untrained.best_ranks[at]), found)

    by_rank = np.argsort(live.best_ranks, kind="stable")  # within a rank by key, which is a hash
    hits, misses = np.split(by_rank, [np.count_nonzero(live.best_ranks == 1)])
    return Examples([*map(example, _spread(hits))], [*map(example, _spread(misses))])


def _spread(values: Ints) -> Ints:
    places: Ints = np.linspace(0, len(values) - 1, min(QUERIES, len(values)), dtype=np.int64)
    return values[places]
