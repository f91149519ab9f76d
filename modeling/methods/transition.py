"""The `transition` method: two image modalities keep their own spaces, joined by a matrix W."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from corpus.settings import TrainSettings
from modeling.engine import Floats
from modeling.extractor_modules import ConvNetModule, HeadModule
from modeling.extractors import Scale
from modeling.network import Trainable, to_numpy
from modeling.side_batching import NO_CLASS, SideBatch
from modeling.transition import SIDES, Transition

Statistics = Sequence[Scale | Floats]
"""Of each side: the scale of its bands, or the mean of its backbone features."""


def distances(left: Tensor, right: Tensor) -> Tensor:
    """Euclidean. The root has no slope at zero, so it is never taken there."""
    squares = left.square().sum(dim=1)[:, None] + right.square().sum(dim=1) - 2 * left @ right.T
    return squares.clamp(min=1e-12).sqrt()


def triplet_loss(distance: Tensor, positive: Tensor, negative: Tensor, margin: float) -> Tensor:
    """The mean of max(0, ρ + d(a, p) − d(a, n)): a row, its farthest positive, any negative."""
    farthest = (distance * positive).amax(dim=1, keepdim=True)
    counted = negative & positive.any(dim=1, keepdim=True)
    return ((margin + farthest - distance).relu() * counted).sum() / counted.sum().clamp(min=1)


def class_loss(logits: Tensor, classes: Tensor) -> Tensor:
    """The mean cross-entropy of the rows that have a class."""
    known = classes != NO_CLASS
    total = functional.cross_entropy(logits[known], classes[known], reduction="sum")
    return total / known.sum().clamp(min=1)


class TransitionNetwork(Trainable[Transition]):
    def __init__(self, statistics: Statistics, classes: int, settings: TrainSettings) -> None:
        super().__init__(settings)
        self.first, self.second = (
            ConvNetModule(own) if isinstance(own, Scale) else HeadModule(own, settings)
            for own in statistics
        )
        width = len(self.first.centre)
        self.transition = nn.Linear(width, width, bias=False)
        nn.init.eye_(self.transition.weight)
        # In a common space W stays the identity, and one classifier serves both sides.
        self.transition.requires_grad_(not settings.common_space)
        spaces = 1 if settings.common_space else 2
        self.classifiers = nn.Parameter(torch.zeros(spaces, width, max(1, classes)))

    def forward(self, batch: SideBatch) -> Tensor:
        x, z, w = self.first(batch.images), self.second(batch.images_b), self.transition.weight
        x_carried, z_carried = x @ w.T, z @ torch.linalg.inv_ex(w).inverse.T
        same, other = batch.related, ~batch.related
        fellow = same & ~torch.eye(len(x), dtype=torch.bool, device=x.device)

        def within(features: Tensor) -> Tensor:
            distance = distances(features, features)
            return triplet_loss(distance, fellow, other, self.settings.margin_within)

        def across(own: Tensor, carried: Tensor) -> Tensor:
            distance, margin = distances(own, carried), self.settings.margin_across
            forth = triplet_loss(distance, same, other, margin)
            return forth + triplet_loss(distance.T, same, other, margin)

        return (
            class_loss(x @ self.classifiers[0], batch.classes)
            + class_loss(z @ self.classifiers[-1], batch.classes)
            + within(x)
            + within(z)
            + across(x, z_carried)
            + across(z, x_carried)
        )

    @torch.no_grad()
    def constrain(self) -> None:
        """Move W to the nearest matrix with singular values from 1/κ to 1, and make ‖W‖₂ = 1."""
        w = self.transition.weight
        if w.requires_grad and w.isfinite().all():  # or else the next loss stops the training
            # Clipping leaves many equal singular values, on which LAPACK's SVD can fail.
            squares, directions = torch.linalg.eigh(w.double().T @ w.double())
            values = squares.clamp(min=1e-24).sqrt()
            wanted = values.clamp(1 / self.settings.max_condition, 1)
            directions, stretch = directions.to(w), (wanted / wanted.max() / values).to(w)
            w.copy_(w @ directions * stretch @ directions.T)

    def export(self) -> Transition:
        extractors = dict(zip(SIDES, (self.first.fold(), self.second.fold()), strict=True))
        return Transition(extractors, to_numpy(self.transition.weight))
