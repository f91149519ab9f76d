"""The training loop: seeded, resumable, on the GPU if any, its epoch chosen on validation."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from corpus import progress
from corpus.errors import InputError
from corpus.machine import cores
from corpus.settings import TrainSettings
from modeling.adapter import Adapter, Batch
from modeling.checkpoints import Arrays, Checkpoint, Checkpoints, Position, State
from modeling.devices import best_device
from modeling.engine import Ints
from modeling.metrics import Metrics, measure
from modeling.model import Model
from modeling.pairs import Pairs
from modeling.terms import cosines

METHODS = {"adapter": Adapter}
SCALAR_LEARNING_RATE = 0.03
WARM_UP_SHARE = 0.05


class Candidate(NamedTuple):
    """The model after an epoch; 0 is the untrained one."""

    epoch: int
    model: Model
    validation: Metrics


def fit(
    start: Candidate,
    pairs: Pairs,
    validation: Pairs,
    settings: TrainSettings,
    checkpoints: Checkpoints,
) -> Candidate:
    """The best candidate on validation, which is `start` unless an epoch beats it."""
    device = best_device()
    torch.set_num_threads(cores())
    torch.manual_seed(settings.seed)
    learner = Learner(start, settings, device)
    batches = Batches(pairs, start.model, device)
    per_epoch = batches.per_epoch(settings)
    first_epoch, done = 1, 0
    if checkpoint := checkpoints.newest():
        learner.restore(checkpoint)
        # A checkpoint after an epoch's last batch comes before that epoch's validation.
        first_epoch = math.ceil(learner.step / per_epoch)
        done = learner.step - (first_epoch - 1) * per_epoch
        progress.note(f"training resumes in epoch {first_epoch}, after batch {done} of {per_epoch}")
    saved_at = time.monotonic()
    with progress.bar(f"train on {device.type}: epochs", settings.epochs) as advance:
        advance(first_epoch - 1)
        for epoch in range(first_epoch, settings.epochs + 1):
            for batch in batches.epoch(settings, epoch, skip=done if epoch == first_epoch else 0):
                loss = learner.network(batch)
                if not loss.isfinite():
                    raise InputError(
                        f"the loss became {loss.item()} in epoch {epoch}; lower train.learning_rate"
                    )
                learner.descend(loss, schedule(learner.step, settings.epochs * per_epoch))
                if time.monotonic() - saved_at >= settings.checkpoint_interval:
                    checkpoints.save(learner.checkpoint())
                    saved_at = time.monotonic()
            learner.judge(epoch, validation)
            advance(1)
            if epoch - learner.best.epoch >= settings.patience:
                break
    return learner.best


def schedule(step: int, steps: int) -> float:
    """The share of the full learning rate at a step from 0: a linear rise, then half a cosine."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    if step < warm_up:
        return (step + 1) / warm_up
    return (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2


class Learner:
    """Everything that changes during a training, and so everything that a checkpoint holds."""

    def __init__(self, start: Candidate, settings: TrainSettings, device: torch.device) -> None:
        self.network = network = METHODS[settings.method](start.model, settings).to(device)
        self.step = 0
        self.best = start
        self._best_network: Arrays = {}
        self._device = device
        layers = [p for p in network.parameters() if not any(p is s for s in network.scalars)]
        groups: list[dict[str, Any]] = [
            {"params": layers},
            {"params": network.scalars, "weight_decay": 0},
        ]
        self._optimiser = torch.optim.AdamW(groups)
        self._full_rates = (settings.learning_rate, SCALAR_LEARNING_RATE)

    def descend(self, loss: torch.Tensor, rate_share: float) -> None:
        for group, rate in zip(self._optimiser.param_groups, self._full_rates, strict=True):
            group["lr"] = rate * rate_share
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        self._optimiser.step()
        self.step += 1

    def judge(self, epoch: int, validation: Pairs) -> None:
        model = self.network.export()
        metrics = measure(model, validation)
        if metrics.mean_recall > self.best.validation.mean_recall:
            self.best = Candidate(epoch, model, metrics)
            self._best_network = _arrays(self.network.state_dict())

    def checkpoint(self) -> Checkpoint:
        moments = {
            f"{parameter}.{name}": tensor
            for parameter, state in self._optimiser.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        random = {"cpu": torch.get_rng_state()}
        if self._device.type == "cuda":
            random["cuda"] = torch.cuda.get_rng_state(self._device)
        return Checkpoint(
            Position(
                step=self.step, best_epoch=self.best.epoch, best_validation=self.best.validation
            ),
            State(
                network=_arrays(self.network.state_dict()),
                best_network=self._best_network,
                optimiser=_arrays(moments),
                random=_arrays(random),
            ),
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        position, state = checkpoint
        self.step = position.step
        if position.best_epoch:
            self._best_network = state.best_network
            self.network.load_state_dict(_tensors(state.best_network))
            model = self.network.export()
            self.best = Candidate(position.best_epoch, model, position.best_validation)
        self.network.load_state_dict(_tensors(state.network))

        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, tensor in _tensors(state.optimiser).items():
            parameter, name = key.split(".")
            moments.setdefault(int(parameter), {})[name] = tensor
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

        random = _tensors(state.random)
        torch.set_rng_state(random["cpu"])
        # The workspace may have moved between machines with and without a GPU.
        if self._device.type == "cuda" and "cuda" in random:
            torch.cuda.set_rng_state(random["cuda"], self._device)


class Batches:
    def __init__(self, pairs: Pairs, untrained: Model, device: torch.device) -> None:
        self._pairs = pairs
        self._device = device
        self._text_terms = untrained.idf.weigh(pairs.texts.terms)
        self._image_terms = untrained.idf.weigh(pairs.images.terms)
        self._has_writing = pairs.images.has_terms.astype(np.float32)

    def per_epoch(self, settings: TrainSettings) -> int:
        return max(1, len(self._pairs.links) // settings.batch_size)

    def epoch(self, settings: TrainSettings, number: int, skip: int = 0) -> Iterator[Batch]:
        links = np.random.default_rng([settings.seed, number]).permutation(self._pairs.links)
        # Even sizes: batch norm cannot take a last batch of one.
        return map(self.batch, np.array_split(links, self.per_epoch(settings))[skip:])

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


def _arrays(tensors: Mapping[str, torch.Tensor]) -> Arrays:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def _tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
