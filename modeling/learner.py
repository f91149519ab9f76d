"""Everything that changes during a training, and so everything that a checkpoint holds."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from corpus.settings import TrainSettings
from modeling import ranks
from modeling.batching import Batches
from modeling.checkpoints import Arrays, Checkpoint, Position, State
from modeling.curves import Curves
from modeling.methods import make_network
from modeling.metrics import Metrics, measure
from modeling.model import Model
from modeling.pairs import Pairs

SCALAR_LEARNING_RATE = 0.03
WARM_UP_SHARE = 0.05


class Candidate(NamedTuple):
    """The model after an epoch; 0 is the untrained one."""

    epoch: int
    model: Model
    validation: Metrics
    curves: Curves = Curves()
    """Of the whole training, once it has ended."""


def schedule(step: int, steps: int) -> float:
    """The share of the full learning rate at a step from 0: a linear rise, then half a cosine."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    if step < warm_up:
        return (step + 1) / warm_up
    return (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2


class Learner:
    def __init__(self, start: Candidate, settings: TrainSettings, device: torch.device) -> None:
        torch.manual_seed(settings.seed)
        self.network = network = make_network(start.model, settings).to(device)
        self._losses: list[float] = []
        self._recalls = [start.validation.mean_recall]
        self.best = start
        self._best_network: Arrays = {}
        self._device = device
        self._seed = settings.seed
        layers = [p for p in network.parameters() if not any(p is s for s in network.scalars)]
        groups: list[dict[str, Any]] = [
            {"params": layers},
            {"params": network.scalars, "weight_decay": 0},
        ]
        self._optimiser = torch.optim.AdamW(groups)
        self._full_rates = (settings.learning_rate, SCALAR_LEARNING_RATE)

    @property
    def step(self) -> int:
        return len(self._losses)

    @property
    def curves(self) -> Curves:
        return Curves(self._losses, self._recalls)

    def descend(self, batches: Batches) -> float:
        """Take the next step, together with any other processes. Returns its loss."""
        # Seeded anew each time, dropout needs no state in a checkpoint.
        seeds = np.random.SeedSequence([self._seed, self.step, ranks.rank()])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        for group, rate in zip(self._optimiser.param_groups, self._full_rates, strict=True):
            group["lr"] = rate * schedule(self.step, batches.count)
        self._optimiser.zero_grad()
        loss = self.network(batches.batch(self.step, self._device))
        loss.backward()
        ranks.average_gradients(self.network.parameters())
        self._optimiser.step()
        self._losses.append(loss.item())
        return self._losses[-1]

    def judge(self, epoch: int, validation: Pairs) -> None:
        model = self.network.export()
        metrics = measure(model, validation)
        self._recalls.append(metrics.mean_recall)
        if metrics.mean_recall > self.best.validation.mean_recall:
            self.best = Candidate(epoch, model, metrics)
            self._best_network = _arrays(self.network.state_dict())

    def checkpoint(self) -> Checkpoint:
        moments = {
            f"{parameter}.{name}": tensor
            for parameter, state in self._optimiser.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        return Checkpoint(
            Position(
                step=self.step, best_epoch=self.best.epoch, best_validation=self.best.validation
            ),
            State(
                network=_arrays(self.network.state_dict()),
                best_network=self._best_network,
                optimiser=_arrays(moments),
                curves={name: np.array(values) for name, values in self.curves._asdict().items()},
            ),
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        position, state = checkpoint
        self._losses, self._recalls = map(list, state.read_curves())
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


def _arrays(tensors: Mapping[str, torch.Tensor]) -> Arrays:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def _tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
