"""Fine-tune the backbone itself, or a layer before it, with any method's loss and the one loop.

The transfer modules rest meanwhile. They are trained afterwards, on the new backbone's features.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from corpus.machine import cores
from corpus.records import Kind, Text
from corpus.settings import TrainSettings
from modeling.augmentation import augment_text, random_for
from modeling.batching import Batch, Batches
from modeling.checkpoints import Checkpoints
from modeling.encoder import Encoder
from modeling.engine import Floats, normalise
from modeling.fine_tuned import FineTuned
from modeling.first_layer import first_layer
from modeling.learner import Candidate, Learner
from modeling.metrics import Metrics, measure
from modeling.model import Model
from modeling.originals import Input, Original, Originals, Picture, inputs_in
from modeling.pairs import Pairs
from modeling.torch_engine import TorchEngine
from modeling.towers import Towers
from modeling.training import learn
from modeling.variants import VariantSource
from modeling.weights import WORD_MODEL, Backbone, fine_tuning_file

USUAL_RATES = {"embedding": 1e-4, "lora": 3e-4, "full": 1e-5}
POSTS_FOR_CENTRES = 64
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Material:
    backbone: Backbone
    training: Originals
    validation: Originals
    layer: bytes | None = None
    """The weights of a linear embedding layer that the backbone does not have yet."""


def fine_tune(
    source: VariantSource,
    kind: Kind,
    pairs: Pairs,
    validation: Pairs,
    settings: TrainSettings,
    checkpoints: Checkpoints,
) -> FineTuned:
    """If no epoch beats where it starts, the backbone stays as it is, but for a new layer."""

    def originals(some: Pairs) -> Originals:
        return Originals.of(some, kind, source.workspace.shards, source.shards)

    material = Material(source.backbone, originals(pairs), originals(validation))
    untrained = Model.fit(pairs.texts, pairs.images, settings)
    what, at_start = "the backbone", validation
    notes: list[str] = []
    if settings.fine_tune == "embedding":
        engine = TorchEngine.of(source.backbone, cores())
        layer, notes = first_layer(engine, material.training, source.aides[WORD_MODEL])
        material, what = replace(material, layer=layer), "the layer"
        # The cached features of texts were made without the layer.
        encoder, sample = Encoder(engine), pairs.only(pairs.entries[:POSTS_FOR_CENTRES])
        at_start = reencoded(validation, material.validation, encoder, (Text,))
        if settings.corrections:
            sample = reencoded(sample, originals(sample), encoder, (Text,))
            centres = Model.fit(sample.texts, sample.images).centres
            untrained = replace(untrained, centres=centres._replace(image=untrained.centres.image))
        del engine, encoder
    start = Candidate(0, untrained, _measure_by_itself(at_start, settings))
    is_across = settings.fine_tune_on == "pairs"
    experts = (
        source.load(pairs, kind, settings.model_copy(update={"views": 0})) if is_across else None
    )
    settings = settings.model_copy(update={"epochs": settings.fine_tune_epochs})
    batches = Batches(pairs, untrained, settings, experts)
    make = partial(FineTuner, material, start, settings)
    tuner = learn(make, batches, validation, settings, checkpoints)
    best, before = tuner.outcome, f"{start.validation.mean_recall:.1f}"
    tuning = "fine-tuning" if is_across else f"fine-tuning on {settings.fine_tune_on}"
    if best.epoch:
        weights: bytes | None = tuner.best_weights()
        after = f"{best.validation.mean_recall:.1f}"
        notes.append(f"{tuning} raised {what}'s mean recall on validation from {before} to {after}")
    else:
        weights = material.layer and _on_top_of(source.backbone, material.layer)
        notes.append(f"no epoch of {tuning} beat {what}'s {before}: kept {what}")
    return FineTuned(weights, "; ".join(notes), best.curves)


def fitted_layer_alone(source: VariantSource, posts: Pairs) -> FineTuned:
    """Least squares need no pairs."""
    originals = Originals.of(posts, "image", source.workspace.shards, source.shards)
    engine = TorchEngine.of(source.backbone, cores())
    layer, notes = first_layer(engine, originals, source.aides[WORD_MODEL])
    summary = "; ".join([*notes, "too few pairs with images or videos to train the layer"])
    return FineTuned(layer and _on_top_of(source.backbone, layer), summary)


class FineTuner(Learner):
    rate_setting = "train.fine_tune_rate"

    def __init__(
        self, material: Material, start: Candidate, settings: TrainSettings, device: torch.device
    ) -> None:
        self._material = material
        self._settings = settings
        # Before a frozen image encoder, the cached features will do.
        self._changing = (Text,) if settings.fine_tune == "embedding" else (Text, Picture)
        self._plans: dict[int, dict[str, list[Input]]] = {}
        torch.manual_seed(settings.seed)
        engine = TorchEngine.of(material.backbone, torch.get_num_threads(), device)
        if material.layer:
            engine.load(safetensors.torch.load(material.layer))
        self.towers = Towers(engine, settings)
        super().__init__(start, settings, device)

    def best_weights(self) -> bytes:
        self._load(self._best_state)
        changed = {name: t.detach().cpu() for name, t in self.towers.changed_weights().items()}
        return _on_top_of(self._material.backbone, self._material.layer, changed)

    def descend(self, batches: Batches) -> float:
        """The next batch's pictures are read while this one is at work."""
        steps = range(self.step, min(self.step + 2, batches.count))
        self._plans = {
            step: self._plans.get(step) or self._plan(batches.batch(step, CPU), step)
            for step in steps
        }
        self.towers.prefetch(_all(Picture, plan) for plan in self._plans.values())
        return super().descend(batches)

    def _layers(self) -> tuple[dict[str, nn.Parameter], float]:
        for transfer in (self.network.text_transfer, self.network.image_transfer):
            transfer.requires_grad_(False)
        named = self.towers.model.named_parameters(prefix="backbone")
        rate = self._settings.fine_tune_rate or USUAL_RATES[self._settings.fine_tune]
        return {name: p for name, p in named if p.requires_grad}, rate

    def _plan(self, batch: Batch, step: int) -> dict[str, list[Input]]:
        """What the backbone must encode, by the batch's field. The rest stays as it is cached."""
        # Views are made afresh for each batch, since nothing could be cached.
        first, second = (2 * step, 2 * step + 1) if self._settings.views else (None, None)
        rows, originals = batch.rows, self._material.training
        fields = {
            "texts": (originals.texts, rows.texts, first),
            "images": (originals.images, rows.images, first),
        }
        if batch.term_counts.any():
            fields["writing"] = (originals.writing, rows.images, None)
        if self.network.uses_second_views:
            fields["second_texts"] = (originals.texts, rows.second_texts, second)
            fields["second_images"] = (originals.images, rows.images, second)
        return {
            field: [self._view(one, view) for row in chosen for one in side[row]]
            for field, (side, chosen, view) in fields.items()
            if isinstance(side[0][0], self._changing)
        }

    def _view(self, one: Input, view: int | None) -> Input:
        if view is None:
            return one
        if isinstance(one, Picture):
            return replace(one, view=view)
        return augment_text(one, random_for(one.key, view), self._settings.synonyms)

    def _backward(self, batch: Batch) -> Tensor:
        plan = self._plans[self.step]
        changes: dict[str, Any] = {}
        encoders: dict[type, Callable[[Any], Tensor]] = {
            Text: self.towers.texts,
            Picture: self.towers.images,
        }
        for kind, encode in encoders.items():
            if sizes := {f: len(own) for f, own in plan.items() if isinstance(own[0], kind)}:
                parts = torch.split(encode(_all(kind, plan)), list(sizes.values()))
                for field, vectors in zip(sizes, parts, strict=True):
                    are_frames = getattr(batch, field).ndim == 3
                    shape = (len(batch.related), -1, vectors.shape[1])
                    changes[field] = vectors.view(shape) if are_frames else vectors
        if self._settings.fine_tune_on != "pairs":  # one post's first may be another's second
            same = [[left == right for right in plan["images"]] for left in plan["texts"]]
            changes["related"] = batch.related | batch.related.new_tensor(same)
        loss = super()._backward(batch._replace(**changes))
        self.towers.backward()
        return loss

    def _measure(self, validation: Pairs) -> Metrics:
        encoder, originals = self.towers.encoder, self._material.validation
        encoded = reencoded(validation, originals, encoder, self._changing)
        return _measure_by_itself(encoded, self._settings)


def _all(kind: type, plan: dict[str, list[Input]]) -> list[Any]:
    return [one for inputs in plan.values() for one in inputs if isinstance(one, kind)]


def reencoded(
    pairs: Pairs, originals: Originals, encoder: Encoder, changing: tuple[type, ...]
) -> Pairs:
    """With the encoder's present vectors of the inputs of those types."""

    def parts(side: Sequence[Original], cached: Floats) -> Floats:
        """A matrix for each original, with a row for each of its inputs."""
        inputs: list[Any] = inputs_in(side)
        if not (inputs and isinstance(inputs[0], changing)):
            return cached
        is_text = isinstance(inputs[0], Text)
        rows = encoder.texts(inputs) if is_text else encoder.images(map(Picture.read, inputs))
        return rows.reshape(len(side), -1, rows.shape[1])

    texts, images = pairs.texts, pairs.images
    writing, written = np.zeros_like(images.vectors), np.flatnonzero(images.has_terms)
    shown = [originals.writing[row] for row in written]
    writing[written] = parts(shown, writing[written, None])[:, 0]
    texts = replace(texts, vectors=parts(originals.texts, texts.vectors[:, None])[:, 0])
    # Videos keep their frames, by which a model knows to weigh their writing as a video's.
    is_video = images.frames is not None
    cached = images.vectors[:, None] if images.frames is None else images.frames
    frames = parts(originals.images, cached)
    images = replace(images, vectors=normalise(frames.mean(axis=1)), writing=writing)
    return replace(pairs, texts=texts, images=replace(images, frames=frames if is_video else None))


def _measure_by_itself(validation: Pairs, settings: TrainSettings) -> Metrics:
    """The training split's means and references would have to be encoded again for each epoch."""
    return measure(Model.fit(validation.texts, validation.images, settings), validation)


def _on_top_of(
    backbone: Backbone, layer: bytes | None, changed: dict[str, Tensor] | None = None
) -> bytes:
    """All that differs from the pretrained backbone."""
    earlier = fine_tuning_file(backbone)
    weights = safetensors.torch.load_file(earlier) if earlier else {}
    weights |= safetensors.torch.load(layer) if layer else {}
    return safetensors.torch.save(weights | (changed or {}))
