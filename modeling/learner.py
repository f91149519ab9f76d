"""Everything that changes during a training, and so everything that a checkpoint holds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from corpus.settings import TrainSettings
from modeling import ranks
from modeling.checkpoints import Arrays, Checkpoint, Position, State
from modeling.curves import Curves
from modeling.methods import make_network
from modeling.metrics import Metrics, measure
from modeling.model import Model
from modeling.network import Network, Trainable
from modeling.pairs import Pairs

SCALAR_LEARNING_RATE = 0.03
WARM_UP_SHARE = 0.05

AnyModel = TypeVar("AnyModel")
AnyNetwork = TypeVar("AnyNetwork", bound=Trainable[Any])


class Steps(Protocol):
    """The batches of a training."""

    per_epoch: int
    count: int

    def batch(self, step: int, device: torch.device) -> Any: ...


class Chosen(NamedTuple, Generic[AnyModel]):
    """The model after an epoch; 0 is the untrained one."""

    epoch: int
    model: AnyModel
    validation: Metrics
    curves: Curves = Curves()
    """Of the whole training, once it has ended."""


Candidate = Chosen[Model]


def schedule(step: int, steps: int) -> float:
    """The share of the full learning rate at a step from 0: a linear rise, then half a cosine."""
    warm_up = math.ceil(WARM_UP_SHARE * steps)
    if step < warm_up:
        return (step + 1) / warm_up
    return (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2


class BaseLearner(ABC, Generic[AnyNetwork, AnyModel]):
    rate_setting = "train.learning_rate"

    def __init__(self, network: AnyNetwork, start: Chosen[AnyModel], device: torch.device) -> None:
        self.network = network
        self.best = start
        self._best_state: Arrays = {}
        self._losses: list[float] = []
        self._recalls = [start.validation.mean_recall]
        self._maps = [start.validation.mean_map]
        self._device = device
        self._seed = network.settings.seed
        layers, rate = self._layers()
        self.parameters = [*layers.values(), *self.network.scalars]
        # These share their memory with the live tensors.
        self._state = self.network.state_dict() | {name: p.detach() for name, p in layers.items()}
        groups: list[dict[str, Any]] = [
            {"params": list(layers.values())},
            {"params": self.network.scalars, "weight_decay": 0},
        ]
        self._optimiser = torch.optim.AdamW(groups)
        self._full_rates = (rate, SCALAR_LEARNING_RATE)

    @property
    def step(self) -> int:
        return len(self._losses)

    @property
    def outcome(self) -> Chosen[AnyModel]:
        return self.best._replace(curves=Curves(self._losses, self._recalls, self._maps))

    def descend(self, batches: Any) -> float:
        """Take the next step, together with any other processes. Returns its loss."""
        # Seeded anew each time, dropout needs no state in a checkpoint.
        seeds = np.random.SeedSequence([self._seed, self.step, ranks.rank()])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        for group, rate in zip(self._optimiser.param_groups, self._full_rates, strict=True):
            group["lr"] = rate * schedule(self.step, batches.count)
        self._optimiser.zero_grad()
        loss = self._backward(batches.batch(self.step, self._device))
        ranks.average_gradients(self.parameters)
        self._optimiser.step()
        self._losses.append(loss.item())
        return self._losses[-1]

    def judge(self, epoch: int, validation: Any) -> None:
        metrics = self._measure(validation)
        self._recalls.append(metrics.mean_recall)
        self._maps.append(metrics.mean_map)
        if self._merit(metrics) > self._merit(self.best.validation):
            self.best = Chosen(epoch, self.network.export(), metrics)
            self._best_state = _arrays(self._state)

    def checkpoint(self) -> Checkpoint:
        moments = {
            f"{parameter}.{name}": tensor
            for parameter, state in self._optimiser.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        curves = self.outcome.curves._asdict()
        return Checkpoint(
            Position(
                step=self.step, best_epoch=self.best.epoch, best_validation=self.best.validation
            ),
            State(
                network=_arrays(self._state),
                best_network=self._best_state,
                optimiser=_arrays(moments),
                curves={name: np.array(values) for name, values in curves.items()},
            ),
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        position, state = checkpoint
        self._losses, self._recalls, self._maps = map(list, state.read_curves())
        if position.best_epoch:
            self._best_state = state.best_network
            self._load(state.best_network)
            model = self.network.export()
            self.best = Chosen(position.best_epoch, model, position.best_validation)
        self._load(state.network)

        moments: dict[int, dict[str, Tensor]] = {}
        for key, array in state.optimiser.items():
            parameter, name = key.split(".")
            moments.setdefault(int(parameter), {})[name] = torch.tensor(array)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    def _layers(self) -> tuple[dict[str, nn.Parameter], float]:
        """What is trained besides the network's scalars, and its full learning rate."""
        layers = {name: p for name, p in self.network.named_parameters() if "." in name}
        return layers, self.network.settings.learning_rate

    def _backward(self, batch: Any) -> Tensor:
        loss: Tensor = self.network(batch)
        torch.autograd.backward(loss)
        return loss

    @abstractmethod
    def _measure(self, validation: Any) -> Metrics: ...

    def _merit(self, metrics: Metrics) -> float:
        return metrics.mean_recall

    def _load(self, arrays: Arrays) -> None:
        for name, tensor in self._state.items():
            tensor.copy_(torch.tensor(arrays[name]))


class Learner(BaseLearner[Network, Model]):
    """Of texts and media."""

    def __init__(
        self,
        start: Candidate,
        settings: TrainSettings,
        device: torch.device,
        earlier: Model | None = None,
    ) -> None:
        torch.manual_seed(settings.seed)
        network = make_network(start.model, settings).to(device)
        if earlier:
            network.start_from(earlier)
        super().__init__(network, start, device)

    def _measure(self, validation: Pairs) -> Metrics:
        return measure(self.network.export(), validation)


def _arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
