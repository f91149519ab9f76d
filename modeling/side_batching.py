"""The batches of a transition training. Each depends only on the sides, the seed and its number."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corpus.settings import TrainSettings
from modeling.engine import Floats, Ints
from modeling.sides import Side, Sides

MAX_SHIFT = 1 / 8
NO_CLASS = -1


class SideBatch(NamedTuple):
    """Row i has an image of each side, both of one class or post."""

    images: Floats
    images_b: Floats
    classes: Tensor
    related: Tensor


class SideBatches:
    def __init__(self, sides: Sides, settings: TrainSettings) -> None:
        self._first, self._second = sides.by_kind.values()
        self._classes = sides.classes
        self._settings = settings
        # Each group has as many rows in an epoch as its larger side has images.
        self._sizes = np.maximum(*(side.groups.sum(axis=0) for side in sides.by_kind.values()))
        self._order: tuple[int, list[Ints]] = (-1, [])
        self.per_epoch = max(1, int(self._sizes.sum()) // settings.batch_size)
        self.count = settings.epochs * self.per_epoch

    def batch(self, step: int, device: torch.device) -> SideBatch:
        epoch, place = divmod(step, self.per_epoch)
        first, second, groups = self._links(epoch)[place].T
        random = np.random.default_rng([self._settings.seed, epoch, step + 1])
        memberships = self._first.groups[first] + self._second.groups[second]
        return SideBatch(
            self._augmented(self._first.inputs[first], random),
            self._augmented(self._second.inputs[second], random),
            torch.tensor(np.where(groups < self._classes, groups, NO_CLASS), device=device),
            torch.tensor((memberships @ memberships.T).toarray(), device=device),
        )

    def _links(self, epoch: int) -> list[Ints]:
        """Partners are drawn anew for each epoch."""
        if self._order[0] != epoch:
            random = np.random.default_rng([self._settings.seed, epoch])
            groups = np.repeat(np.arange(len(self._sizes)), self._sizes)
            drawn = [_drawn(side, groups, random) for side in (self._first, self._second)]
            links = random.permutation(np.stack([*drawn, groups], axis=1))
            self._order = (epoch, np.array_split(links, self.per_epoch))
        return self._order[1]

    def _augmented(self, inputs: Floats, random: np.random.Generator) -> Floats:
        """Shifted, and mirrored and turned as far as `symmetry` allows. Features stay."""
        if self._settings.extractor == "backbone":
            return inputs
        size, symmetry, views = inputs.shape[-1], self._settings.symmetry, []
        rim = round(size * MAX_SHIFT)
        for padded in np.pad(inputs, [(0, 0), (0, 0), (rim, rim), (rim, rim)], "reflect"):
            top, left = random.integers(2 * rim + 1, size=2)
            view = padded[:, top : top + size, left : left + size]
            if symmetry != "none" and random.integers(2):
                view = view[:, :, ::-1]
            turns = int(random.integers(4)) if symmetry == "overhead" else 0
            views.append(np.rot90(view, turns, axes=(1, 2)))
        return np.stack(views)


def _drawn(side: Side, groups: Ints, random: np.random.Generator) -> Ints:
    """An image for each of the sorted `groups`, and none twice before all of its group."""
    members = side.groups.tocsc()
    counts = np.diff(members.indptr)
    owners = np.repeat(np.arange(len(counts)), counts)
    shuffled = members.indices[np.lexsort((random.random(len(owners)), owners))]
    places = np.arange(len(groups)) - np.searchsorted(groups, groups)
    return np.asarray(shuffled[members.indptr[groups] + places % counts[groups]], np.int64)
