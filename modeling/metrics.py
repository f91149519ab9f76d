"""Recall in both directions. A query scores if any of its true matches is among the top k."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import computed_field

from corpus.records import Document
from modeling.engine import Floats, Ints
from modeling.model import Model
from modeling.pairs import Pairs

QUERIES_AT_ONCE = 1024


class Recall(Document):
    """In per cent."""

    queries: int
    r1: float
    r5: float
    r10: float


class Metrics(Document):
    text_to_image: Recall
    image_to_text: Recall

    @computed_field  # type: ignore[prop-decorator]
    @property
    def mean_recall(self) -> float:
        return (
            sum(way.r1 + way.r5 + way.r10 for way in (self.text_to_image, self.image_to_text)) / 6
        )


def measure(model: Model, pairs: Pairs) -> Metrics:
    texts, images = model.embed(pairs.texts), model.embed(pairs.images)
    return Metrics(
        text_to_image=recall(lambda rows: model.score(texts[rows], images), pairs.matches),
        image_to_text=recall(lambda rows: model.score(texts, images[rows]).T, pairs.matches.T),
    )


def recall(scores_for: Callable[[slice], Floats], matches: Any) -> Recall:
    """`matches` is sparse, with a row for each query; `scores_for` scores some of those rows."""
    matches = matches.tocsr()
    chunks = (slice(at, at + QUERIES_AT_ONCE) for at in range(0, matches.shape[0], QUERIES_AT_ONCE))
    ranks = np.concatenate([_ranks(scores_for(rows), matches[rows].toarray()) for rows in chunks])
    r1, r5, r10 = (100 * float(np.mean(ranks <= k)) for k in (1, 5, 10))
    return Recall(queries=len(ranks), r1=r1, r5=r5, r10=r10)


def _ranks(scores: Floats, is_match: Any) -> Ints:
    """Of each query's best true match. A tie or a NaN counts against it."""
    best = np.where(is_match, scores, -np.inf).max(axis=1, keepdims=True)
    return np.asarray(1 + (~(scores < best) & ~is_match).sum(axis=1))
