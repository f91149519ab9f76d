"""The batches of a training. Each depends only on the pairs, the seed and its own number."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corpus.settings import TrainSettings
from modeling.engine import Floats, Ints
from modeling.model import Model
from modeling.pairs import Pairs
from modeling.terms import cosines
from modeling.variants import Variants


class Rows(NamedTuple):
    """Where a batch's texts and images are in the pairs."""

    texts: Ints
    second_texts: Ints
    images: Ints


class Batch(NamedTuple):
    """Row i of each is one pair; the matrices have a row for each text, a column for each image."""

    texts: Tensor
    images: Tensor
    """Of videos, a matrix of frames each."""
    second_texts: Tensor
    """Another view, of another text of the same post where it has one."""
    second_images: Tensor
    text_expert: Tensor
    image_expert: Tensor
    """Unit vectors that training never changes."""
    sound: Tensor
    """Of videos' sound tracks; zero where there is none."""
    writing: Tensor
    term_counts: Tensor
    lexical: Tensor
    related: Tensor
    rows: Rows
    epoch: int
    share_done: float
    """From 0 at the first batch to 1 at the last."""


class Batches:
    def __init__(
        self,
        pairs: Pairs,
        untrained: Model,
        settings: TrainSettings,
        variants: Variants | None = None,
    ) -> None:
        text_views, image_views, text_expert, image_expert = variants or Variants()
        self._text_views = [pairs.texts.vectors, *text_views]
        self._image_views = [pairs.images.vectors, *image_views]
        self._text_expert = pairs.texts.vectors if text_expert is None else text_expert
        self._image_expert = pairs.images.vectors if image_expert is None else image_expert
        self._pairs = pairs
        self._seed = settings.seed
        self._text_terms = untrained.idf.weigh(pairs.texts.terms)
        self._image_terms = untrained.idf.weigh(pairs.images.terms)
        self._term_counts = pairs.images.term_counts
        self._texts_of_images = pairs.matches.tocsc()
        self._order: tuple[int, list[Ints]] = (0, [])
        self.per_epoch = max(1, len(pairs.links) // settings.batch_size)
        self.count = settings.epochs * self.per_epoch

    def batch(self, step: int, device: torch.device) -> Batch:
        """Steps count from 0, and epochs from 1."""
        pairs, epoch = self._pairs, step // self.per_epoch + 1
        texts, images, groups = self._links(epoch)[step % self.per_epoch].T
        random = np.random.default_rng([self._seed, epoch, step + 1])
        other_texts = self._other_texts(texts, images, random)
        text_views = _two_views(self._text_views, texts, other_texts, random)
        if pairs.images.frames is None:
            image_views = _two_views(self._image_views, images, images, random)
        else:
            frames = pairs.images.frames[images]
            image_views = frames, _half_of(frames, random)
        assert pairs.images.writing is not None
        sound = pairs.images.sound
        arrays = {
            "texts": text_views[0],
            "images": image_views[0],
            "second_texts": text_views[1],
            "second_images": image_views[1],
            "text_expert": self._text_expert[texts],
            "image_expert": self._image_expert[images],
            "sound": np.zeros((len(images), 0), np.float32) if sound is None else sound[images],
            "writing": pairs.images.writing[images],
            "term_counts": self._term_counts[images],
            "lexical": cosines(self._text_terms[texts], self._image_terms[images]),
            "related": (groups[:, None] == groups) | pairs.matches[texts][:, images].toarray(),
        }
        tensors = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        rows = Rows(texts, other_texts, images)
        return Batch(**tensors, rows=rows, epoch=epoch, share_done=step / max(1, self.count - 1))

    def _links(self, epoch: int) -> list[Ints]:
        if self._order[0] != epoch:
            links = np.random.default_rng([self._seed, epoch]).permutation(self._pairs.links)
            # Even sizes: batch norm cannot take a last batch of one.
            self._order = (epoch, np.array_split(links, self.per_epoch))
        return self._order[1]

    def _other_texts(self, texts: Ints, images: Ints, random: np.random.Generator) -> Ints:
        rows, edges = self._texts_of_images.indices, self._texts_of_images.indptr
        first, last = edges[images], edges[images + 1] - 1
        # Any but the last, which stands in when a text draws itself.
        drawn = rows[random.integers(first, np.maximum(last, first + 1))]
        return np.asarray(np.where(drawn == texts, rows[last], drawn), np.int64)


def _two_views(
    views: list[Floats], rows: Ints, second_rows: Ints, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Different ones for each row, where there are several."""
    first = random.integers(len(views), size=len(rows))
    second = (first + random.integers(1, max(2, len(views)), len(rows))) % len(views)
    each = np.arange(len(rows))
    return (
        np.stack([view[rows] for view in views])[first, each],
        np.stack([view[second_rows] for view in views])[second, each],
    )


def _half_of(frames: Floats, random: np.random.Generator) -> Floats:
    videos, count, _ = frames.shape
    chosen = random.random((videos, count)).argsort(axis=1)[:, : -(-count // 2)]
    return np.take_along_axis(frames, chosen[:, :, None], axis=1)
