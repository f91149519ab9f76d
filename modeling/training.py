"""The training loop: seeded, on the GPU when there is one, its epoch chosen on validation."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from corpus import progress
from corpus.errors import InputError
from corpus.machine import cores
from corpus.settings import TrainSettings
from modeling.adapter import Adapter, Batch
from modeling.devices import best_device
from modeling.engine import Ints
from modeling.metrics import Metrics, measure
from modeling.model import Model
from modeling.pairs import Pairs
from modeling.terms import cosines

METHODS = {"adapter": Adapter}
SCALAR_LEARNING_RATE = 0.03


class Checkpoint(NamedTuple):
    epoch: int
    model: Model
    validation: Metrics


def fit(start: Checkpoint, pairs: Pairs, validation: Pairs, settings: TrainSettings) -> Checkpoint:
    """The best checkpoint on validation, which is `start` unless an epoch beats it."""
    device = best_device()
    torch.set_num_threads(cores())
    torch.manual_seed(settings.seed)
    network = METHODS[settings.method](start.model, settings).to(device)
    layers = [p for p in network.parameters() if not any(p is scalar for scalar in network.scalars)]
    scalars: dict[str, Any] = {
        "params": network.scalars,
        "lr": SCALAR_LEARNING_RATE,
        "weight_decay": 0,
    }
    optimiser = torch.optim.AdamW([{"params": layers}, scalars], lr=settings.learning_rate)
    batches = Batches(pairs, start.model, device)
    best = start
    with progress.bar(f"train on {device.type}: epochs", settings.epochs) as advance:
        for epoch in range(1, settings.epochs + 1):
            for batch in batches.epoch(settings, epoch):
                loss = network(batch)
                if not loss.isfinite():
                    raise InputError(
                        f"the loss became {loss.item()} in epoch {epoch}; lower train.learning_rate"
                    )
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            model = network.export()
            metrics = measure(model, validation)
            advance(1)
            if metrics.mean_recall > best.validation.mean_recall:
                best = Checkpoint(epoch, model, metrics)
            elif epoch - best.epoch >= settings.patience:
                break
    return best


class Batches:
    def __init__(self, pairs: Pairs, untrained: Model, device: torch.device) -> None:
        self._pairs = pairs
        self._device = device
        self._text_terms = untrained.idf.weigh(pairs.texts.terms)
        self._image_terms = untrained.idf.weigh(pairs.images.terms)
        self._has_writing = pairs.images.has_terms.astype(np.float32)

    def epoch(self, settings: TrainSettings, number: int) -> Iterator[Batch]:
        links = np.random.default_rng([settings.seed, number]).permutation(self._pairs.links)
        # Even sizes: batch norm cannot take a last batch of one.
        return map(self.batch, np.array_split(links, max(1, len(links) // settings.batch_size)))

    def batch(self, links: Ints) -> Batch:
        pairs = self._pairs
        texts, images, groups = links.T
        assert pairs.images.writing is not None
        arrays = (
            pairs.texts.vectors[texts],
            pairs.images.vectors[images],
            pairs.images.writing[images],
            self._has_writing[images],
            cosines(self._text_terms[texts], self._image_terms[images]),
            (groups[:, None] == groups) | pairs.matches[texts][:, images].toarray(),
        )
        return Batch(*(torch.from_numpy(array).to(self._device) for array in arrays))
