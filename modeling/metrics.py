"""Retrieval figures in both directions, from the ranks of each query's true matches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import computed_field

from corpus.records import Document
from modeling.engine import Floats, Ints
from modeling.model import Model
from modeling.pairs import Pairs

SCORES_AT_ONCE = 2**22
CUTOFFS = np.array([1, 5, 10])

Scorer = Callable[[slice], Floats]
"""Scores some of the queries, a row each, against the whole gallery."""


class Recall(Document):
    """Of one direction. All but the count and the rank are in per cent."""

    queries: int
    r1: float
    r5: float
    r10: float
    """Queries with any true match in the top k."""
    p1: float
    p5: float
    p10: float
    """True matches among the top k."""
    map: float
    """Mean average precision, over the whole gallery."""
    median_rank: float
    """Of a query's best true match."""


FIGURES = tuple(Recall.model_fields)[1:]


class Metrics(Document):
    """Between two image modalities, `image` stands in for the text and `image_b` for the image."""

    text_to_image: Recall
    image_to_text: Recall

    @computed_field  # type: ignore[prop-decorator]
    @property
    def mean_recall(self) -> float:
        return (
            sum(way.r1 + way.r5 + way.r10 for way in (self.text_to_image, self.image_to_text)) / 6
        )

    @property
    def mean_map(self) -> float:
        return (self.text_to_image.map + self.image_to_text.map) / 2


@dataclass(frozen=True)
class Outcomes:
    """How each query that has a true match fared."""

    rows: Ints
    best_ranks: Ints
    shares: NDArray[np.float64]
    """A column for each of the figures that are means."""

    def recall(self, repeats: Ints | None = None) -> Recall:
        """`repeats` says how often each query counts; by default once."""
        repeats = np.ones_like(self.rows) if repeats is None else repeats
        means = 100 * (repeats @ self.shares) / repeats.sum()
        median = np.median(np.repeat(self.best_ranks, repeats))
        return Recall(queries=repeats.sum(), **dict(zip(FIGURES, (*means, median), strict=True)))


@dataclass(frozen=True)
class Direction:
    scores_for: Scorer
    matches: Any
    """Sparse, with a row for each query."""

    def outcomes(self) -> Outcomes:
        matches = self.matches.tocsr()
        queries, gallery = matches.shape
        step = max(1, SCORES_AT_ONCE // gallery)
        rows = np.flatnonzero(np.diff(matches.indptr))
        best_ranks, shares = np.zeros(queries, np.int64), np.zeros((queries, len(FIGURES) - 1))
        for start in range(0, queries, step):
            for row, scores in enumerate(self.scores_for(slice(start, start + step)), start):
                if len(own := matches.indices[matches.indptr[row] : matches.indptr[row + 1]]):
                    ranks = match_ranks(scores, own)
                    best_ranks[row], shares[row] = ranks[0], _shares(ranks)
        return Outcomes(rows, best_ranks[rows], shares[rows])


def directions(model: Model, pairs: Pairs) -> tuple[Direction, Direction]:
    """Text to image, and image to text."""
    texts, images = model.embed(pairs.texts), model.embed(pairs.images)
    return (
        Direction(lambda rows: model.score(texts[rows], images), pairs.matches),
        Direction(lambda rows: model.score(texts, images[rows]).T, pairs.matches.T),
    )


def measure(model: Model, pairs: Pairs) -> Metrics:
    return measure_ways(directions(model, pairs))


def measure_ways(ways: tuple[Direction, Direction]) -> Metrics:
    forth, back = (way.outcomes().recall() for way in ways)
    return Metrics(text_to_image=forth, image_to_text=back)


def recall(scores_for: Scorer, matches: Any) -> Recall:
    return Direction(scores_for, matches).outcomes().recall()


def match_ranks(scores: Floats, own: Ints) -> Ints:
    """Of one query's true matches, best first. A tie or a NaN counts against them."""
    others = np.sort(np.delete(scores, own))  # NaN sorts above everything
    mine = np.sort(np.fmax(scores[own], -np.inf))[::-1]
    return np.asarray(len(others) - np.searchsorted(others, mine) + np.arange(1, len(own) + 1))


def _shares(ranks: Ints) -> tuple[float, ...]:
    found = np.searchsorted(ranks, CUTOFFS, side="right")
    average_precision = (np.arange(1, len(ranks) + 1) / ranks).sum() / len(ranks)
    return (*(found > 0), *(found / CUTOFFS), average_precision)
