"""Fine-tune the backbone itself, by LoRA or in full, with any method's loss and the one loop.

The transfer modules rest meanwhile. They are trained afterwards, on the new backbone's features.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from corpus.records import Kind
from corpus.settings import TrainSettings
from modeling.augmentation import augment_text, random_for
from modeling.batching import Batch, Batches
from modeling.checkpoints import Checkpoints
from modeling.engine import Ints, normalise
from modeling.fine_tuned import FineTuned
from modeling.learner import Candidate, Learner
from modeling.metrics import Metrics, measure
from modeling.model import Model
from modeling.originals import Originals
from modeling.pairs import Pairs
from modeling.towers import Towers
from modeling.training import learn
from modeling.variants import VariantSource
from modeling.weights import Backbone, fine_tuning_file

USUAL_RATES = {"lora": 3e-4, "full": 1e-5}


@dataclass(frozen=True)
class Material:
    backbone: Backbone
    training: Originals
    validation: Originals


def fine_tune(
    source: VariantSource,
    kind: Kind,
    pairs: Pairs,
    validation: Pairs,
    settings: TrainSettings,
    checkpoints: Checkpoints,
) -> FineTuned:
    """Without weights, unless an epoch beats the backbone that it starts from."""
    shards = source.workspace.shards
    originals = (Originals.of(one, kind, shards, source.shards) for one in (pairs, validation))
    material = Material(source.backbone, *originals)
    variants = source.load(pairs, kind, settings.model_copy(update={"views": 0}))
    untrained = Model.fit(pairs.texts, pairs.images)
    start = Candidate(0, untrained, _measure_by_itself(validation))
    settings = settings.model_copy(update={"epochs": settings.fine_tune_epochs})
    batches = Batches(pairs, untrained, settings, variants)
    make = partial(FineTuner, material, start, settings)
    tuner = learn(make, batches, validation, settings, checkpoints)
    best, before = tuner.outcome, f"{start.validation.mean_recall:.1f}"
    if not best.epoch:
        summary = f"no epoch of fine-tuning beat the backbone's {before}: kept the backbone"
        return FineTuned(None, summary, best.curves)
    after = f"{best.validation.mean_recall:.1f}"
    summary = (
        f"fine-tuning raised the backbone's mean recall on validation from {before} to {after}"
    )
    return FineTuned(tuner.best_weights(), summary, best.curves)


class FineTuner(Learner):
    rate_setting = "train.fine_tune_rate"

    def __init__(
        self, material: Material, start: Candidate, settings: TrainSettings, device: torch.device
    ) -> None:
        self._material = material
        self._settings = settings
        self._width = len(start.model.centres.text)
        torch.manual_seed(settings.seed)
        self.towers = Towers(material.backbone, settings, device)
        super().__init__(start, settings, device)

    def best_weights(self) -> bytes:
        self._load(self._best_state)
        earlier = fine_tuning_file(self._material.backbone)
        weights = safetensors.torch.load_file(earlier) if earlier else {}
        weights |= {name: t.detach().cpu() for name, t in self.towers.changed_weights().items()}
        return safetensors.torch.save(weights)

    def _layers(self) -> tuple[dict[str, nn.Parameter], float]:
        for transfer in (self.network.text_transfer, self.network.image_transfer):
            transfer.requires_grad_(False)
        named = self.towers.model.named_parameters(prefix="backbone")
        rate = self._settings.fine_tune_rate or USUAL_RATES[self._settings.fine_tune]
        return {name: p for name, p in named if p.requires_grad}, rate

    def _backward(self, batch: Batch) -> Tensor:
        # Views are made afresh for each batch, since nothing could be cached.
        first, second = (2 * self.step, 2 * self.step + 1) if self._settings.views else (None, None)
        rows, originals = batch.rows, self._material.training
        texts, images = self._texts(rows.texts, first), self._images(rows.images, first)
        written = batch.has_writing.bool()
        writing = torch.zeros_like(batch.writing)
        if with_writing := [originals.writing[row] for row in rows.images[written.cpu().numpy()]]:
            writing[written] = self.towers.texts(with_writing, self._width)
        batch = batch._replace(texts=texts, images=images, writing=writing)
        if self.network.uses_second_views:
            batch = batch._replace(
                second_texts=self._texts(rows.second_texts, second),
                second_images=images if second is None else self._images(rows.images, second),
            )
        loss = super()._backward(batch)
        self.towers.backward()
        return loss

    def _texts(self, rows: Ints, view: int | None) -> Tensor:
        texts = [self._material.training.texts[row] for row in rows]
        if view is not None:
            synonyms = self._settings.synonyms
            texts = [augment_text(text, random_for(text.key, view), synonyms) for text in texts]
        return self.towers.texts(texts, self._width)

    def _images(self, rows: Ints, view: int | None) -> Tensor:
        pictures = self._material.training.pictures
        reads = [partial(stored.read, view) for row in rows for stored in pictures[row]]
        vectors = self.towers.images(reads, self._width)
        is_video = self.network.attention is not None
        return vectors.view(len(rows), -1, self._width) if is_video else vectors

    def _measure(self, validation: Pairs) -> Metrics:
        encoder, originals = self.towers.encoder, self._material.validation
        parts = encoder.images(stored.read() for own in originals.pictures for stored in own)
        vectors = normalise(parts.reshape(len(originals.pictures), -1, self._width).mean(axis=1))
        written = np.flatnonzero(validation.images.has_terms)
        writing = np.zeros_like(vectors)
        if len(written):
            writing[written] = encoder.texts([originals.writing[row] for row in written])
        texts = replace(validation.texts, vectors=encoder.texts(originals.texts))
        images = replace(validation.images, vectors=vectors, writing=writing, frames=None)
        return _measure_by_itself(replace(validation, texts=texts, images=images))


def _measure_by_itself(validation: Pairs) -> Metrics:
    """The training split's means and references would have to be encoded again for each epoch."""
    return measure(Model.fit(validation.texts, validation.images), validation)
