"""The `soft-margin` method: a hinge loss that asks less of negatives that are like the positive."""

from collections.abc import Sequence

import torch
from torch import Tensor

from modeling.batching import Batch
from modeling.network import Network

# Under this, the distances differ by rounding alone, which must not be scaled up into margins.
MIN_DEVIATION = 1e-4


def soft_margins(expert: Tensor, margin: float, spread: float) -> Tensor:
    """Mᵢⱼ = m + σ·(Dᵢⱼ − mean D)/std D over i ≠ j, where Dᵢⱼ = 1 − cos(eᵢ, eⱼ). No gradient."""
    distances = 1 - expert.detach() @ expert.detach().T
    between = distances[~torch.eye(len(expert), dtype=torch.bool, device=expert.device)]
    deviation = between.std(correction=0).clamp(min=MIN_DEVIATION)
    return margin + spread * (distances - between.mean()) / deviation


def hinge_loss(
    scores: Tensor, related: Tensor, margins: Sequence[tuple[float, Tensor | float]], hardest: bool
) -> Tensor:
    """Σ weight·max(0, margin + sᵢⱼ − sᵢᵢ), of each row's hardest negative or its average one."""
    excess = scores - scores.diagonal()[:, None]
    hinges = torch.stack([weight * (margin + excess).relu() for weight, margin in margins])
    costs = hinges.sum(dim=0) * ~related
    if hardest:
        return costs.amax(dim=1).mean()
    return (costs.sum(dim=1) / (~related).sum(dim=1).clamp(min=1)).mean()


class SoftMargin(Network):
    def forward(self, batch: Batch) -> Tensor:
        texts, images, scores = self.compare(batch)
        margin, spread = self.settings.margin, self.settings.margin_spread
        dynamic = batch.share_done  # λ
        margins: list[tuple[float, Tensor | float]] = [
            (1, margin),
            (dynamic, soft_margins(texts, margin, spread)),
            (dynamic, soft_margins(images, margin, spread)),
            (1 - dynamic, soft_margins(batch.text_expert, margin, spread)),
            (1 - dynamic, soft_margins(batch.image_expert, margin, spread)),
        ]
        hardest = batch.epoch > self.settings.hardest_after
        from_texts = hinge_loss(scores, batch.related, margins, hardest)
        return from_texts + hinge_loss(scores.T, batch.related.T, margins, hardest)


METHOD = SoftMargin
