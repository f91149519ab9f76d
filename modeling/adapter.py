"""The `adapter` method: residual transfer modules on frozen features, and a logistic loss."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from corpus.settings import TrainSettings
from modeling.engine import Floats
from modeling.model import Centres, Model, Transfer
from modeling.scoring import Fusion, fuse


class Batch(NamedTuple):
    """Row i of each is one pair; the matrices have a row for each text, a column for each image."""

    texts: Tensor
    images: Tensor
    writing: Tensor
    has_writing: Tensor
    lexical: Tensor
    related: Tensor


def logistic_loss(logits: Tensor, related: Tensor) -> Tensor:
    """−Σ [y·log p + (1−y)·log(1−p)] per pair, where y is the diagonal and p = σ(logit)."""
    matching = functional.logsigmoid(logits.diagonal()).sum()
    others = (functional.logsigmoid(-logits) * ~related).sum()
    return -(matching + others) / len(logits)


class TransferModule(nn.Module):
    """x + g(x). g ends in zeros, so training starts from the untrained model."""

    def __init__(self, width: int, settings: TrainSettings) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, settings.hidden_size, bias=False)
        self.norm = nn.BatchNorm1d(settings.hidden_size)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(settings.hidden_size, width)
        # Batch norm gives entries of size one, where those of a unit vector are this small.
        self.scale: float = width**-0.5
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, vectors: Tensor) -> Tensor:
        change = self.output(self.dropout(self.norm(self.hidden(vectors)).relu()))
        return functional.normalize(vectors + self.scale * change)

    def fold(self) -> Transfer:
        assert self.norm.running_var is not None and self.norm.running_mean is not None
        scale = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        hidden = (
            self.hidden.weight * scale[:, None],
            self.norm.bias - self.norm.running_mean * scale,
        )
        output = (self.scale * self.output.weight, self.scale * self.output.bias)
        return Transfer(*map(_to_numpy, (*hidden, *output)))


class Adapter(nn.Module):
    means: Tensor

    def __init__(self, untrained: Model, settings: TrainSettings) -> None:
        super().__init__()
        self._untrained = untrained
        self.register_buffer("means", torch.stack(list(map(torch.tensor, untrained.centres))))
        self.text_transfer = TransferModule(self.means.shape[1], settings)
        self.image_transfer = TransferModule(self.means.shape[1], settings)
        # Subtracting the means helps long posts and hurts captions, so its strength is learned.
        self.centring = nn.Parameter(torch.ones(len(self.means), 1))
        start = torch.tensor([untrained.fusion.written, untrained.fusion.lexical])
        self.log_weights = nn.Parameter(start.log())
        self.log_slope = nn.Parameter(torch.tensor(3.0))
        self.intercept = nn.Parameter(torch.tensor(-8.0))

    @property
    def scalars(self) -> list[nn.Parameter]:
        """These must travel much further than any weight of a layer."""
        return [self.centring, self.log_weights, self.log_slope, self.intercept]

    def score(self, batch: Batch) -> Tensor:
        text_centre, image_centre, writing_centre = self.centring * self.means
        written = batch.has_writing.bool()
        # One pass, so that batch norm sees texts and writing as it will once it is frozen.
        both = torch.cat([batch.texts - text_centre, batch.writing[written] - writing_centre])
        adapted = self.text_transfer(functional.normalize(both))
        texts, writing = adapted[: len(written)], torch.zeros_like(batch.writing)
        writing[written] = adapted[len(written) :]
        images = self.image_transfer(functional.normalize(batch.images - image_centre))

        signals = (texts @ writing.T, batch.lexical, batch.has_writing)
        fusion = Fusion(*self.log_weights.exp())
        unrelated = ~batch.related & written
        neutral = (fuse(fusion, 0, *signals) * unrelated).sum() / unrelated.sum().clamp(min=1)
        scores: Tensor = fuse(fusion._replace(neutral=neutral), texts @ images.T, *signals)
        return scores

    def forward(self, batch: Batch) -> Tensor:
        scores = self.score(batch)
        # Measured from their mean, or the layers learn to shift every score and not to rank.
        logits = self.log_slope.exp() * (scores - scores.mean()) + self.intercept
        return logistic_loss(logits, batch.related)

    def export(self) -> Model:
        return replace(
            self._untrained,
            centres=Centres(*_to_numpy(self.centring * self.means)),
            text_transfer=self.text_transfer.fold(),
            image_transfer=self.image_transfer.fold(),
            fusion=Fusion(*self.log_weights.exp().tolist()),
        ).calibrated()


def _to_numpy(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy().copy()
