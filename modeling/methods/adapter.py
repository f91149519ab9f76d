"""The `adapter` method: a logistic loss over all pairs of a batch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from corpus.settings import TrainSettings
from modeling.batching import Batch
from modeling.model import Model
from modeling.network import Network


def logistic_loss(logits: Tensor, related: Tensor) -> Tensor:
    """−Σ [y·log p + (1−y)·log(1−p)] per pair, where y is the diagonal and p = σ(logit)."""
    matching = functional.logsigmoid(logits.diagonal()).sum()
    others = (functional.logsigmoid(-logits) * ~related).sum()
    return -(matching + others) / len(logits)


class Adapter(Network):
    def __init__(self, untrained: Model, settings: TrainSettings) -> None:
        super().__init__(untrained, settings)
        self.log_slope = nn.Parameter(torch.tensor(3.0))
        self.intercept = nn.Parameter(torch.tensor(-8.0))

    def forward(self, batch: Batch) -> Tensor:
        scores = self.compare(batch).scores
        # Measured from their mean, or the layers learn to shift every score and not to rank.
        logits = self.log_slope.exp() * (scores - scores.mean()) + self.intercept
        return logistic_loss(logits, batch.related)


METHOD = Adapter
