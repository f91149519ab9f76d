"""How far the figures would move with another sample of posts.

Whole posts are drawn, since the captions of one image succeed or fail together. The gallery
stays as it is, and both models meet the same draws, so the interval of their difference is paired.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from corpus.records import Document
from modeling.engine import Floats, Ints
from modeling.metrics import FIGURES, Metrics, Outcomes
from modeling.pairs import Pairs

RESAMPLES = 1000
SEED = 0
PERCENTILES = (2.5, 97.5)

Interval = tuple[float, float]
BothWays = Sequence[Outcomes]
"""Text to image, and image to text."""


class Bounds(Document):
    """A 95% interval for each figure of a `Metrics`."""

    text_to_image: dict[str, Interval]
    image_to_text: dict[str, Interval]
    mean_recall: Interval


class Intervals(Document):
    metrics: Bounds
    untrained: Bounds
    gain: Bounds
    """Of the first less the second."""


def metrics_of(outcomes: BothWays, repeats: Sequence[Ints | None] = (None, None)) -> Metrics:
    forth, back = (way.recall(own) for way, own in zip(outcomes, repeats, strict=True))
    return Metrics(text_to_image=forth, image_to_text=back)


def bootstrap(posts: int, owning: Sequence[Ints], live: BothWays, untrained: BothWays) -> Intervals:
    """`owning` has the number of the post of each query, both ways."""
    owners = [own[way.rows] for own, way in zip(owning, live, strict=True)]
    figures = np.array(
        [
            [_flat(metrics_of(outcomes, repeats)) for outcomes in (live, untrained)]
            for repeats in _draws(posts, owners)
        ]
    )
    ours, theirs = figures[:, 0], figures[:, 1]
    return Intervals(metrics=_bounds(ours), untrained=_bounds(theirs), gain=_bounds(ours - theirs))


def owning_posts(pairs: Pairs) -> tuple[Ints, Ints]:
    """For each text and each image, the number of the first post that has it."""
    return (
        first_owners(pairs.text_keys, [entry.texts for entry in pairs.entries]),
        first_owners(pairs.image_keys, [entry.images for entry in pairs.entries]),
    )


def first_owners(keys: Sequence[str], posts: Sequence[Sequence[str]]) -> Ints:
    owners = {key: post for post, own in reversed(list(enumerate(posts))) for key in own}
    return np.array([owners[key] for key in keys])


def _draws(posts: int, owners: Sequence[Ints]) -> Iterator[list[Ints]]:
    """How often each query counts, in each direction."""
    rng = np.random.default_rng(SEED)
    for _ in range(RESAMPLES):
        drawn = np.bincount(rng.integers(posts, size=posts), minlength=posts)
        repeats = [drawn[own] for own in owners]
        if all(own.any() for own in repeats):  # a few posts may own every text
            yield repeats


def _flat(metrics: Metrics) -> list[float]:
    ways = (metrics.text_to_image, metrics.image_to_text)
    return [*(getattr(way, name) for way in ways for name in FIGURES), metrics.mean_recall]


def _bounds(figures: Floats) -> Bounds:
    *ways, mean_recall = np.percentile(figures, PERCENTILES, axis=0).T.tolist()
    return Bounds(
        text_to_image=dict(zip(FIGURES, ways[: len(FIGURES)], strict=True)),
        image_to_text=dict(zip(FIGURES, ways[len(FIGURES) :], strict=True)),
        mean_recall=mean_recall,
    )
