"""The batches of a training. Each depends only on the pairs, the seed and its own number."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corpus.settings import TrainSettings
from modeling.engine import Ints
from modeling.model import Model
from modeling.pairs import Pairs
from modeling.terms import cosines


class Batch(NamedTuple):
    """Row i of each is one pair; the matrices have a row for each text, a column for each image."""

    texts: Tensor
    images: Tensor
    second_texts: Tensor
    """Another text of the same post, where it has one."""
    second_images: Tensor
    text_expert: Tensor
    image_expert: Tensor
    """Unit vectors that training never changes."""
    writing: Tensor
    has_writing: Tensor
    lexical: Tensor
    related: Tensor
    epoch: int
    share_done: float
    """From 0 at the first batch to 1 at the last."""


class Batches:
    def __init__(self, pairs: Pairs, untrained: Model, settings: TrainSettings) -> None:
        self._pairs = pairs
        self._seed = settings.seed
        self._text_terms = untrained.idf.weigh(pairs.texts.terms)
        self._image_terms = untrained.idf.weigh(pairs.images.terms)
        self._has_writing = pairs.images.has_terms.astype(np.float32)
        self._texts_of_images = pairs.matches.tocsc()
        self._order: tuple[int, list[Ints]] = (0, [])
        self.per_epoch = max(1, len(pairs.links) // settings.batch_size)
        self.count = settings.epochs * self.per_epoch

    def batch(self, step: int, device: torch.device) -> Batch:
        """Steps count from 0, and epochs from 1."""
        pairs, epoch = self._pairs, step // self.per_epoch + 1
        texts, images, groups = self._links(epoch)[step % self.per_epoch].T
        random = np.random.default_rng([self._seed, epoch, step + 1])
        assert pairs.images.writing is not None
        arrays = {
            "texts": pairs.texts.vectors[texts],
            "images": pairs.images.vectors[images],
            "second_texts": pairs.texts.vectors[self._other_texts(texts, images, random)],
            "second_images": pairs.images.vectors[images],
            "text_expert": pairs.texts.vectors[texts],
            "image_expert": pairs.images.vectors[images],
            "writing": pairs.images.writing[images],
            "has_writing": self._has_writing[images],
            "lexical": cosines(self._text_terms[texts], self._image_terms[images]),
            "related": (groups[:, None] == groups) | pairs.matches[texts][:, images].toarray(),
        }
        tensors = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        return Batch(**tensors, epoch=epoch, share_done=step / max(1, self.count - 1))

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
