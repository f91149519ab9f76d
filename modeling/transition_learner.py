"""Train a transition model with the one loop."""

import warnings
from functools import partial

import numpy as np
import torch

from corpus.settings import TrainSettings
from modeling.checkpoints import Checkpoints
from modeling.engine import Floats
from modeling.extractors import Scale
from modeling.learner import BaseLearner, Chosen, Steps
from modeling.methods.transition import Statistics, TransitionNetwork
from modeling.metrics import Metrics, measure_ways
from modeling.side_batching import SideBatches
from modeling.sides import Sides
from modeling.training import learn
from modeling.transition import Inputs, Transition, in_chunks


class TransitionLearner(BaseLearner[TransitionNetwork, Transition]):
    def __init__(
        self,
        statistics: Statistics,
        classes: int,
        start: Chosen[Transition],
        settings: TrainSettings,
        device: torch.device,
    ) -> None:
        super().__init__(_network(statistics, classes, settings).to(device), start, device)

    def descend(self, batches: Steps) -> float:
        loss = super().descend(batches)
        self.network.constrain()
        return loss

    def _measure(self, validation: Sides) -> Metrics:
        return measure_ways(validation.directions(self.network.export()))

    def _merit(self, metrics: Metrics) -> float:
        """With a whole class to find, recall is near 100 long before the ranking is good."""
        return metrics.mean_map


def fit_transition(
    training: Sides, validation: Sides, settings: TrainSettings, checkpoints: Checkpoints
) -> tuple[Chosen[Transition], Chosen[Transition]]:
    """The untrained model, and the best on validation."""
    statistics = [statistics_of(side.inputs) for side in training.by_kind.values()]
    untrained = _network(statistics, training.classes, settings).export()
    start = Chosen(0, untrained, measure_ways(validation.directions(untrained)))
    make = partial(TransitionLearner, statistics, training.classes, start, settings)
    batches = SideBatches(training, settings)
    return start, learn(make, batches, validation, settings, checkpoints).outcome


def statistics_of(inputs: Inputs) -> Scale | Floats:
    if isinstance(inputs, np.ndarray):
        return np.asarray(inputs.mean(axis=0, dtype=np.float64), np.float32)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a band of only gaps
        moments = [
            [moment(pixels.astype(np.float64), axis=(2, 3)) for moment in (np.nanmean, np.nanvar)]
            for pixels in in_chunks(inputs)
        ]
    return Scale.fit(*map(np.concatenate, zip(*moments, strict=True)))


def _network(statistics: Statistics, classes: int, settings: TrainSettings) -> TransitionNetwork:
    torch.manual_seed(settings.seed)
    return TransitionNetwork(statistics, classes, settings)
