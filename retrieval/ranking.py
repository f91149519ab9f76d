"""Rank a segment's links for a query: all of them, or those that estimates put first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from modeling.engine import Floats, Ints
from modeling.items import Items
from modeling.model import Model
from modeling.transition import Space, Transition
from retrieval.gallery import Gallery
from retrieval.proposals import Proposal, propose
from retrieval.scope import Scope
from retrieval.segment import ABSENT

DEPTH_PER_LIST = 8
USUAL_COUNT = 16


class Query(NamedTuple):
    """One query or several, as a model has projected them."""

    model: Model | Transition
    items: Items


Queries = Mapping[Space, Query]
"""For each space of media that counts. Texts count only if there is one for "image"."""


class Found(NamedTuple):
    score: float
    context: float
    """Its post's score if it is media, and its media's if it is a post; it may be below zero."""
    scope: Scope
    link: int


def one_of(queries: Queries, row: int) -> Queries:
    return {space: Query(model, items[row : row + 1]) for space, (model, items) in queries.items()}


def rank(
    scopes: Sequence[Scope], queries: Queries, count: int, effort: int | None
) -> list[list[Found]]:
    """For each query, the best `count` posts or media, each by its best link.

    `effort` is the number of inverted lists to look into; None is exact.
    """
    total = len(next(iter(queries.values())).items)
    singles = [one_of(queries, row) for row in range(total)]
    ranked: list[list[Found]] = [[] for _ in singles]
    scopes = [scope for scope in scopes if scope.links.size]
    rough = [scope for scope in scopes if effort and scope.segment.is_approximate]
    for scope in (scope for scope in scopes if not (effort and scope.segment.is_approximate)):
        for found, more in zip(ranked, _rank_exactly(scope, queries, singles, count), strict=True):
            found += more
    if effort and rough:
        lists = round(effort * max(1, count / USUAL_COUNT) ** 0.5)
        depth = max(DEPTH_PER_LIST * lists, 2 * count)
        for found, query in zip(ranked, singles, strict=True):
            parts = [(part, query[part.space].items.vectors) for s in rough for part in s.parts]
            proposals = propose(parts, lists, depth)
            for scope in rough:
                found += _rank_roughly(scope, query, proposals, depth, count)
    return [sorted(found, key=lambda one: (-one.score, -one.context))[:count] for found in ranked]


def _rank_exactly(
    scope: Scope, queries: Queries, singles: Sequence[Queries], count: int
) -> Iterator[list[Found]]:
    comparisons = [part.gallery.compare_all(queries[part.space].items) for part in scope.parts]
    for query, *compared in zip(singles, *comparisons, strict=True):
        scores = [
            _spread(query[part.space].model.match(query[part.space].items, found), part.rows)
            for part, found in zip(scope.parts, compared, strict=True)
        ]
        totals, context = _combine(scope, scores)
        links = _leading(scope, totals, count, count)
        yield _best(scope, links, totals[links], context[links], count)


def _rank_roughly(
    scope: Scope, query: Queries, proposals: Mapping[Gallery, Proposal], depth: int, count: int
) -> list[Found]:
    """Terms and hubness are exact for every row; only the vectors' products are estimated."""
    lexical, estimates, scores = [], [], []
    for part in scope.parts:
        model, items = query[part.space]
        lexical.append(part.gallery.lexical(items))
        estimate = part.gallery.estimate(lexical[-1], *proposals[part.gallery])
        estimates.append(_spread(model.match(items, estimate), part.rows))
    links = _leading(scope, _combine(scope, estimates)[0], depth, count)
    for part, own in zip(scope.parts, lexical, strict=True):
        model, items = query[part.space]
        rows = part.rows[links]
        distinct = np.unique(rows[rows != ABSENT])
        exact = model.match(items, part.gallery.compare(items, own[:, distinct], distinct))
        scores.append(_spread(exact, np.where(rows == ABSENT, ABSENT, distinct.searchsorted(rows))))
    return _best(scope, links, *_combine(scope, scores), count)


def _spread(scores: Floats, rows: Ints) -> Floats:
    """Zero, which is neutral, where a link has no such row."""
    return np.asarray(np.append(scores, np.float32(0)).take(rows))


def _combine(scope: Scope, scores: list[Floats]) -> tuple[Floats, Floats]:
    """From each part's scores for some links: their totals, and their context."""
    nothing = np.zeros_like(scores[0])
    media, texts = sum(scores[: len(scope.media)], nothing), scores[-1] if scope.texts else nothing
    own, context = (media, texts) if scope.media_leads else (texts, media)
    # An image's post, or a post's image, can speak for it but never against it.
    return own + np.maximum(context, 0), context


def _leading(scope: Scope, scores: Floats, depth: int, count: int) -> Ints:
    """At least the best `depth` links and `count` targets, with all the other links of posts."""
    while depth < len(scores):
        is_leading = scores >= np.partition(scores, -depth)[-depth]
        links = np.flatnonzero(is_leading)
        if len(np.unique(scope.targets[links])) >= count:
            if scope.finds_media:
                return links
            chosen = np.zeros(len(scope.segment.posts), bool)
            chosen[scope.targets[links]] = True
            return np.flatnonzero(chosen[scope.targets])
        depth *= 4
    return np.arange(len(scores))


def _best(scope: Scope, links: Ints, totals: Floats, context: Floats, count: int) -> list[Found]:
    order = np.lexsort((-context, -totals))
    _, firsts = np.unique(scope.targets[links[order]], return_index=True)
    best = order[np.sort(firsts)[:count]]
    columns = (totals[best].tolist(), context[best].tolist(), links[best].tolist())
    return [Found(score, own, scope, link) for score, own, link in zip(*columns, strict=True)]
