"""The `multiview` method: contrast two views within each modality, and one view across them."""

import math

import torch
from torch import Tensor, nn

from corpus.settings import TrainSettings
from modeling.batching import Batch
from modeling.model import Model
from modeling.network import Network

START_TEMPERATURE, MIN_TEMPERATURE = 0.05, 0.01


def contrastive_loss(similarities: Tensor, related: Tensor, temperature: Tensor) -> Tensor:
    """ℓ(x, y) = −(1/N) Σᵢ log[exp(xᵢ·yᵢ/τ) / Σⱼ exp(xᵢ·yⱼ/τ)], where j is i or unrelated to it."""
    left_out = related.clone().fill_diagonal_(False)
    logits = (similarities / temperature).masked_fill(left_out, -math.inf)
    return -logits.log_softmax(dim=1).diagonal().mean()


class Multiview(Network):
    uses_second_views = True

    def __init__(self, untrained: Model, settings: TrainSettings) -> None:
        super().__init__(untrained, settings)
        self.log_temperature = nn.Parameter(torch.tensor(START_TEMPERATURE).log())

    def forward(self, batch: Batch) -> Tensor:
        h2, h3, across = self.compare(batch)
        h1, h4 = (
            self.embed_texts(batch.second_texts),
            self.embed_images(batch.second_images, batch.sound),
        )
        temperature = self.log_temperature.exp().clamp(min=MIN_TEMPERATURE)
        related, settings = batch.related | batch.related.T, self.settings
        return (
            settings.weight_text * contrastive_loss(h1 @ h2.T, related, temperature)
            + settings.weight_media * contrastive_loss(h3 @ h4.T, related, temperature)
            + settings.weight_text_to_media * contrastive_loss(across, related, temperature)
            + settings.weight_media_to_text * contrastive_loss(across.T, related, temperature)
        )


METHOD = Multiview
