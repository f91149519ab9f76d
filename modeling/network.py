"""What every method trains: residual transfer modules on frozen features, and the score."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from corpus.settings import TrainSettings
from modeling import ranks
from modeling.batching import Batch
from modeling.devices import in_bf16
from modeling.engine import Floats
from modeling.model import Aggregator, Centres, Model, Transfer, as_set
from modeling.scoring import Fusion, fuse

Exported = TypeVar("Exported")
# A step then moves a video's vector about as far as it does through a transfer module.
SOUND_SCALE = 0.25


class Trainable(nn.Module, ABC, Generic[Exported]):
    """What the loop trains. Its `forward` gives the loss of a batch."""

    def __init__(self, settings: TrainSettings) -> None:
        super().__init__()
        self.settings = settings

    @property
    def scalars(self) -> list[nn.Parameter]:
        """Those outside the layers, which must travel much further than any weight of a layer."""
        return list(self.parameters(recurse=False))

    @abstractmethod
    def export(self) -> Exported:
        """As arrays, which need no torch."""


class Compared(NamedTuple):
    texts: Tensor
    images: Tensor
    scores: Tensor
    """A row for each text and a column for each image."""


class TransferModule(nn.Module):
    """x + g(x). g ends in zeros, so training starts from the untrained model."""

    def __init__(self, width: int, settings: TrainSettings) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, settings.hidden_size, bias=False)
        self.norm = ranks.BatchNorm(settings.hidden_size)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(settings.hidden_size, width)
        # Batch norm gives entries of size one, where those of a unit vector are this small.
        self.scale: float = width**-0.5
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)
        self.requires_grad_(settings.transfer)

    def forward(self, vectors: Tensor) -> Tensor:
        own = functional.normalize(vectors[ranks.share_of(len(vectors))])
        return ranks.gather(self._transfer(own), len(vectors))

    def _transfer(self, vectors: Tensor) -> Tensor:
        hidden = self.dropout(self.norm(_in_bf16(self.hidden, vectors)).relu())
        return functional.normalize(vectors + self.scale * _in_bf16(self.output, hidden))

    def unfold(self, transfer: Transfer, sample: Tensor) -> None:
        """Become `transfer`, with a batch norm that changes nothing on features like `sample`."""
        weight, bias, output_weight, output_bias = map(sample.new_tensor, transfer)
        variance, mean = torch.var_mean(functional.normalize(sample) @ weight.T, 0, correction=0)
        state = {
            "hidden.weight": weight,
            "norm.running_mean": mean,
            "norm.running_var": variance,
            "norm.weight": (variance + self.norm.eps).sqrt(),
            "norm.bias": bias + mean,
            "output.weight": output_weight / self.scale,
            "output.bias": output_bias / self.scale,
        }
        self.load_state_dict(self.state_dict() | state)

    def fold(self) -> Transfer:
        scale, shift = self.norm.folded()
        hidden = (self.hidden.weight * scale[:, None], shift)
        output = (self.scale * self.output.weight, self.scale * self.output.bias)
        return Transfer(*map(to_numpy, (*hidden, *output)))


class SoundModule(nn.Module):
    """What a sound track adds to its video's vector: nothing at the start, or if it is silent."""

    centre: Tensor

    def __init__(self, sample: Floats) -> None:
        super().__init__()
        self.register_buffer("centre", torch.tensor(sample[sample.any(axis=1)].mean(axis=0)))
        self.weight = nn.Parameter(torch.zeros(len(self.centre), len(self.centre)))

    def forward(self, sound: Tensor) -> Tensor:
        heard = functional.normalize(sound - self.centre) * sound.any(dim=1, keepdim=True)
        return SOUND_SCALE * heard @ self.weight.T

    def unfold(self, centre: Floats, weight: Floats) -> None:
        self.load_state_dict(
            {"centre": torch.tensor(centre), "weight": torch.tensor(weight / SOUND_SCALE)}
        )

    def fold(self) -> tuple[Floats, Floats]:
        return to_numpy(self.centre), to_numpy(SOUND_SCALE * self.weight)


class Network(Trainable[Model]):
    """A method adds `forward`, which gives the loss of a batch."""

    means: Tensor
    uses_second_views = False

    def __init__(self, untrained: Model, settings: TrainSettings) -> None:
        super().__init__(settings)
        self._untrained = untrained
        self.register_buffer("means", torch.stack(list(map(torch.tensor, untrained.centres))))
        self.text_transfer = TransferModule(self.means.shape[1], settings)
        self.image_transfer = TransferModule(self.means.shape[1], settings)
        # Subtracting the means helps long posts and hurts captions, so its strength is learned.
        self.centring = nn.Parameter(torch.ones(len(self.means), 1))
        self.log_weights = nn.Parameter(_log_weights(untrained.fusion))
        has_frames = untrained.reference_images.frames is not None
        self.attention = nn.Parameter(torch.zeros(self.means.shape[1])) if has_frames else None
        sound = untrained.reference_images.sound
        self.sound = SoundModule(sound) if sound is not None and sound.any() else None

    @torch.no_grad()
    def start_from(self, earlier: Model) -> None:
        """Take over all that a trained model has learned."""
        assert earlier.text_transfer and earlier.image_transfer
        tensor, sample = self.means.new_tensor, self._untrained
        if earlier.corrections and self.settings.corrections:
            self.means.copy_(torch.stack(list(map(tensor, earlier.centres))))
        self.log_weights.copy_(_log_weights(earlier.fusion))
        if self.attention is not None and earlier.aggregator:
            self.attention.copy_(tensor(earlier.aggregator.attention))
            _, centre, weight = earlier.aggregator
            if self.sound and centre is not None and weight is not None:
                self.sound.unfold(centre, weight)
        texts, images = (
            tensor(sample.reference_texts.vectors),
            tensor(sample.reference_images.vectors),
        )
        self.text_transfer.unfold(earlier.text_transfer, texts - self._centres.text)
        self.image_transfer.unfold(earlier.image_transfer, images - self._centres.image)

    def embed_texts(self, features: Tensor) -> Tensor:
        texts: Tensor = self.text_transfer(features - self._centres.text)
        return texts

    def embed_images(self, features: Tensor, sound: Tensor | None = None) -> Tensor:
        if self.attention is not None:
            weights = (features @ self.attention).softmax(dim=1)
            features = functional.normalize((weights[:, :, None] * features).sum(dim=1))
        if self.sound and sound is not None:
            features = functional.normalize(features + self.sound(sound))
        images: Tensor = self.image_transfer(features - self._centres.image)
        return images

    def compare(self, batch: Batch) -> Compared:
        centres, written = self._centres, batch.term_counts.bool()
        # One pass, so that batch norm sees texts and writing as it will once it is frozen.
        both = torch.cat([batch.texts - centres.text, batch.writing[written] - centres.writing])
        adapted = self.text_transfer(both)
        texts, writing = adapted[: len(written)], torch.zeros_like(batch.writing)
        writing[written] = adapted[len(written) :]
        images = self.embed_images(batch.images, batch.sound)

        signals = (texts @ writing.T, batch.lexical, batch.term_counts)
        fusion = as_set(Fusion(*self.log_weights.exp()), self.settings)
        unrelated = ~batch.related & written & self.settings.corrections
        neutral = (fuse(fusion, 0, *signals) * unrelated).sum() / unrelated.sum().clamp(min=1)
        scores = fuse(fusion._replace(neutral=neutral), texts @ images.T, *signals)
        return Compared(texts, images, scores)

    def export(self) -> Model:
        sound = self.sound.fold() if self.sound else ()
        return replace(
            self._untrained,
            centres=Centres(*to_numpy(self.centring * self.means)),
            text_transfer=self.text_transfer.fold(),
            image_transfer=self.image_transfer.fold(),
            fusion=as_set(Fusion(*self.log_weights.exp().tolist()), self.settings),
            aggregator=None
            if self.attention is None
            else Aggregator(to_numpy(self.attention), *sound),
        ).calibrated()

    @property
    def _centres(self) -> "_Centres":
        return _Centres(*self.centring * self.means)


class _Centres(NamedTuple):
    text: Tensor
    image: Tensor
    writing: Tensor


def _log_weights(fusion: Fusion) -> Tensor:
    """A signal that was switched off starts from its usual weight, since zero could never grow."""
    usual, learned = Fusion(), ("written", "lexical", "dimming")
    return torch.tensor([getattr(fusion, name) or getattr(usual, name) for name in learned]).log()


def _in_bf16(layer: nn.Module, rows: Tensor) -> Tensor:
    with in_bf16(rows.device):
        output: Tensor = layer(rows)
    return output.to(rows.dtype)


def to_numpy(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().numpy().copy()
