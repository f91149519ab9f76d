"""The one training loop: seeded, resumable, on one process or many, chosen on validation."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch

from corpus import progress
from corpus.errors import InputError
from corpus.settings import TrainSettings
from modeling.batching import Batches
from modeling.checkpoints import Checkpoint, Checkpoints
from modeling.devices import best_device
from modeling.learner import BaseLearner, Candidate, Learner, Steps
from modeling.model import Model
from modeling.pairs import Pairs
from modeling.processes import followed, process_count
from modeling.variants import Variants

AnyLearner = TypeVar("AnyLearner", bound=BaseLearner[Any, Any])


def fit(
    start: Candidate,
    pairs: Pairs,
    validation: Pairs,
    settings: TrainSettings,
    checkpoints: Checkpoints,
    variants: Variants | None = None,
    earlier: Model | None = None,
) -> Candidate:
    """The best candidate on validation, which is `start` unless an epoch beats it."""
    batches = Batches(pairs, start.model, settings, variants)
    make = partial(Learner, start, settings, earlier=earlier)
    return learn(make, batches, validation, settings, checkpoints).outcome


def learn(
    make: Callable[[torch.device], AnyLearner],
    batches: Steps,
    validation: object,
    settings: TrainSettings,
    checkpoints: Checkpoints,
) -> AnyLearner:
    """`make` is called in each process."""
    device = best_device()
    processes = process_count(settings.processes, device)
    learner = make(device)
    first_epoch = 1
    if checkpoint := checkpoints.newest():
        learner.restore(checkpoint)
        # A checkpoint after an epoch's last batch comes before that epoch's validation.
        first_epoch = math.ceil(learner.step / batches.per_epoch)
        done = f"{learner.step - (first_epoch - 1) * batches.per_epoch} of {batches.per_epoch}"
        progress.note(f"training resumes in epoch {first_epoch}, after batch {done}")
    with (
        followed(partial(_follow, make, checkpoint, batches), processes, device),
        progress.bar(f"train on {device.type}: epochs", settings.epochs) as advance,
    ):
        advance(first_epoch - 1)
        saved_at = time.monotonic()
        for epoch in range(first_epoch, settings.epochs + 1):
            while learner.step < epoch * batches.per_epoch:
                if not math.isfinite(loss := learner.descend(batches)):
                    raise InputError(
                        f"the loss became {loss} in epoch {epoch}; lower {learner.rate_setting}"
                    )
                if time.monotonic() - saved_at >= settings.checkpoint_interval:
                    checkpoints.save(learner.checkpoint())
                    saved_at = time.monotonic()
            learner.judge(epoch, validation)
            advance(1)
            if epoch - learner.best.epoch >= settings.patience:
                break
    return learner


def _follow(
    make: Callable[[torch.device], AnyLearner],
    checkpoint: Checkpoint | None,
    batches: Steps,
    device: torch.device,
) -> None:
    """The other processes only descend. The first validates, saves and decides when to stop."""
    learner = make(device)
    if checkpoint:
        learner.restore(checkpoint)
    while learner.step < batches.count:
        learner.descend(batches)
