"""Choose how hard an approximate index looks: the least effort that reaches the recall target.

The queries are the index's own texts and images, each asking for the other modality. Their own
posts are left out of both rankings, since they would be found too easily.
"""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np

from modeling import terms
from modeling.engine import Ints, normalise
from modeling.items import Items
from modeling.transition import OWN_SPACES, Space, kind_in
from retrieval.ranking import Queries, Query, one_of, rank
from retrieval.reader import ROOM_FOR_COPIES, Reader
from retrieval.request import FOUND, Filters
from retrieval.scope import Scope
from retrieval.segment import ABSENT, Segment

EFFORTS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
K = 10
QUERIES = 64
KEYWORDS = 5
STANDARD_ERRORS = 1.64  # the sample's recall must clear the target with 95% confidence


class Sample(NamedTuple):
    segment: Segment
    posts: Ints
    items: Items


class Trial:
    """Some queries, and what exact search finds for them."""

    def __init__(self, index: Reader, find: str, queries: Queries, sample: Sample) -> None:
        filters = Filters.model_validate({"find": find})
        self._queries = queries
        self._scopes = [
            Scope.of(one, queries, filters, without=sample.posts if one is sample.segment else None)
            for one in index.segments
        ]
        self._exact = rank(self._scopes, queries, K, None)

    def recall(self, effort: int, target: float) -> float | None:
        """None as soon as it is clear that the target is missed."""
        recalls: list[float] = []
        for row, exact in enumerate(self._exact):
            (found,) = rank(self._scopes, one_of(self._queries, row), K + ROOM_FOR_COPIES, effort)
            # By score, so that either of two equals will do.
            reached = [one.score >= exact[-1].score - 1e-5 for one in found[: len(exact)]]
            recalls.append(statistics.fmean(reached or [1]))
            if len(recalls) - sum(recalls) > (1 - target) * len(self._exact):
                return None
        mean, error = statistics.fmean(recalls), statistics.pstdev(recalls) / len(recalls) ** 0.5
        return mean if mean - STANDARD_ERRORS * error >= target else None


def tune(index: Reader, target: float) -> tuple[int | None, dict[str, float]]:
    """The effort and its recalls; no effort, which is exact search, if none will do."""
    if not (trials := dict(_trials(index))):
        return None, {}
    efforts = iter(EFFORTS)
    effort, reached = next(efforts), dict[str, tuple[int, float]]()
    while pending := [name for name in trials if reached.get(name, (0,))[0] != effort]:
        # Those that have not passed at any effort come first, so that the others run twice at most.
        name = min(pending, key=reached.__contains__)
        if (recall := trials[name].recall(effort, target)) is not None:
            reached[name] = effort, round(recall, 3)
        elif not (effort := next(efforts, 0)):
            return None, {}
    return effort, {name: recall for name, (_, recall) in reached.items()}


def _trials(index: Reader) -> Iterator[tuple[str, Trial]]:
    segments, models, transition = index.segments, index.models, index.transition
    trial = partial(Trial, index)

    def is_approximate(space: Space) -> bool:
        return any(space in s.galleries and s.galleries[space].listed for s in segments)

    texts, images = _sample(segments, None), _sample(segments, "image")
    texts = texts or (images and _stand_in_texts(images))
    finds = {kind: find for find, kind in FOUND.items()}
    asked = {("keywords", "posts"), ("images", "posts")}
    for find in [finds[kind_in(space)] for space in models if is_approximate(space)]:
        asked |= {("texts", find), ("keywords", find)}
    samples = {"texts": texts, "keywords": texts and _keywords(texts), "images": images}
    for name, find in sorted(asked):
        if sample := samples[name]:
            spaces: list[Space] = ["image"] if name == "images" else list(models)
            queries = {space: Query(models[space], sample.items) for space in spaces}
            yield f"{name}→{find}", trial(find, queries, sample)
    for space, other in permutations(OWN_SPACES.values()):
        if transition and is_approximate(other) and (sample := _sample(segments, space)):
            carried = transition.carry(sample.items.vectors, kind_in(space), kind_in(other))
            find = finds[kind_in(other)]
            query = Query(transition, Items.clips(carried))
            yield f"{finds[kind_in(space)]}→{find}", trial(find, {other: query}, sample)


def _sample(segments: Sequence[Segment], space: Space | None) -> Sample | None:
    """Of texts or of a space's media, from the segment that has the most."""
    galleries = {s: s.galleries.get(space) if space else s.texts for s in segments}
    segment = max(segments, key=lambda one: len(galleries[one] or ()))
    if not (gallery := galleries[segment]):
        return None
    posts, texts, media = segment.links
    rows = media - segment.rows[space].start if space else texts
    links = np.flatnonzero((rows > ABSENT) & (rows < len(gallery)))
    links = np.random.default_rng(0).choice(links, min(QUERIES, len(links)), replace=False)
    return Sample(segment, posts[links], gallery.items(rows[links])) if len(links) else None


def _stand_in_texts(images: Sample) -> Sample:
    """Their writing or, for photos, vectors that are as far from them as a text's would be."""
    own, random = images.items, np.random.default_rng(0)
    assert own.writing is not None
    noise = normalise(random.standard_normal((len(own), len(own)), np.float32) @ own.vectors)
    vectors = np.where(own.has_terms[:, None], own.writing, normalise(own.vectors + 2 * noise))
    return images._replace(items=Items.features(vectors, own.terms))


def _keywords(texts: Sample) -> Sample:
    """With few terms to go by, a query depends on its vector."""
    random, own = np.random.default_rng(0), texts.items.terms
    kept = []
    for start, stop in zip(own.indptr, own.indptr[1:], strict=False):
        some = start + random.permutation(stop - start)[:KEYWORDS]
        weights = own.data[some] / np.linalg.norm(own.data[some])
        kept.append(dict(zip(own.indices[some].tolist(), weights.tolist(), strict=True)))
    return texts._replace(items=replace(texts.items, terms=terms.from_counts(kept)))
