"""Vectors with the structure of a dual encoder's, for corpora far larger than any at hand.

Posts fall into topics of very unequal size and into events within them, and a post's images
vary around it. Variance decays over the dimensions. A text shares only a small part of its
direction with its images, so queries lie far from everything that they find.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modeling.engine import Floats, Ints, normalise

WIDTH = 768
TOPICS, EVENTS = 200, 30_000
IMAGES_PER_POST = 4
POSTS_AT_ONCE = 1000
# Shares of an image's variance, and of a text's.
TOPIC, EVENT, POST, OWN = 0.25, 0.2, 0.2, 0.35
SHARED_WITH_TEXT = 0.25


class Drawn(NamedTuple):
    events: Ints
    texts: Floats
    images: Floats
    """IMAGES_PER_POST rows for each text."""


class World:
    def __init__(self) -> None:
        random = np.random.default_rng(0)
        variances = 1 / (np.arange(WIDTH) + 6) ** 1.25
        rotations = (np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0] for _ in range(2))
        self._seen, self._said = (
            (np.sqrt(variances / variances.sum())[:, None] * rotation).astype(np.float32)
            for rotation in rotations
        )
        sizes = 1 / (np.arange(TOPICS) + 10)
        topics = random.choice(TOPICS, EVENTS, p=sizes / sizes.sum())
        self._events = _noise(random, TOPICS, TOPIC)[topics] + _noise(random, EVENTS, EVENT)

    def draw(self, seed: int, count: int = POSTS_AT_ONCE) -> Drawn:
        random = np.random.default_rng([1, seed])
        events = random.integers(EVENTS, size=count)
        posts = self._events[events] + _noise(random, count, POST)
        images = posts.repeat(IMAGES_PER_POST, axis=0)
        images += _noise(random, len(images), OWN)
        texts = np.float32(SHARED_WITH_TEXT**0.5) * normalise(posts @ self._seen)
        texts += _noise(random, count, 1 - SHARED_WITH_TEXT) @ self._said
        return Drawn(events, normalise(texts), normalise(images @ self._seen))

    def corpus(self, images: int) -> Iterator[Drawn]:
        return map(self.draw, range(1, 1 + images // (IMAGES_PER_POST * POSTS_AT_ONCE)))

    def queries(self, count: int) -> Drawn:
        """Of posts that are in no corpus."""
        return self.draw(0, count)


def _noise(random: np.random.Generator, rows: int, variance: float) -> Floats:
    return random.standard_normal((rows, WIDTH), np.float32) * np.float32(variance**0.5)
