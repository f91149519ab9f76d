"""Made-up features whose texts and images are related by a rotation that must be learned."""

from dataclasses import replace

import numpy as np
import torch

from corpus.settings import TrainSettings
from modeling.batching import Batches
from modeling.engine import normalise
from modeling.items import Items
from modeling.model import Model
from modeling.pairs import Entry, Pairs
from modeling.terms import from_counts

WIDTH = 16


def make_pairs(count, seed=0):
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(np.random.default_rng(99).normal(size=(WIDTH, WIDTH)))[0]
    meaning = rng.normal(size=(count, WIDTH))
    words = [dict.fromkeys(rng.choice(50, 5, replace=False).tolist(), 1) for _ in range(count)]
    writing = [dict(list(own.items())[:1]) if row % 2 else {} for row, own in enumerate(words)]
    texts = Items.features(normalise(meaning + 1), from_counts(words))
    images = Items.features(
        normalise(meaning @ rotation - 1),
        from_counts(writing),
        normalise(rng.normal(size=(count, WIDTH))),
    )
    keys = [f"{row:04}" for row in range(count)]
    entries = [Entry(key, "train", False, None, (key,), (key,)) for key in keys]
    return Pairs(entries, keys, texts, keys, images)


def whole_batch(pairs, seed=0, variants=None):
    """Every pair, in the order of the links."""
    settings = TrainSettings(batch_size=len(pairs.links), seed=seed)
    batches = Batches(pairs, Model.fit(pairs.texts, pairs.images), settings, variants)
    batches._links = lambda _: [pairs.links]
    return batches.batch(0, torch.device("cpu"))


def with_frames(pairs):
    """Each image becomes the first of three frames; the others are noise."""
    frames = normalise(np.random.default_rng(5).normal(size=(len(pairs.images), 3, WIDTH)) + 1)
    frames[:, 0] = pairs.images.vectors
    return replace(pairs, images=Items.clips(normalise(frames.mean(axis=1)), frames))
