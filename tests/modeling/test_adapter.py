from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch

from corpus.errors import InputError
from corpus.settings import TrainSettings
from corpus.store import Store
from modeling.checkpoints import Checkpoints
from modeling.learner import Candidate, schedule
from modeling.methods.adapter import Adapter, logistic_loss
from modeling.metrics import measure
from modeling.model import Model
from modeling.training import fit
from tests.modeling.features import make_pairs, whole_batch

SETTINGS = TrainSettings(batch_size=32, learning_rate=3e-3, hidden_size=64, epochs=12)


def train(settings=SETTINGS):
    pairs, validation = make_pairs(400), make_pairs(100, seed=1)
    untrained = Model.fit(pairs.texts, pairs.images)
    start = Candidate(0, untrained, measure(untrained, validation))
    with TemporaryDirectory() as folder:
        return start, fit(start, pairs, validation, settings, Checkpoints(Store(folder), "model"))


def test_the_loss_and_its_gradient_match_the_equation():
    torch.manual_seed(0)
    logits = torch.randn(5, 5, dtype=torch.float64, requires_grad=True)
    related = torch.eye(5, dtype=torch.bool)
    related[0, 1] = related[3, 2] = True
    slow = 0
    for i in range(5):
        for j in range(5):
            y, p = float(i == j), 1 / (1 + torch.exp(-logits[i, j]))
            if y or not related[i, j]:
                slow = slow - (y * p.log() + (1 - y) * (1 - p).log()) / 5
    fast = logistic_loss(logits, related)
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(torch.autograd.grad(fast, logits), torch.autograd.grad(slow, logits))


def test_pairs_of_one_post_class_text_or_image_are_not_negatives():
    pairs = make_pairs(6)
    a, b, c, d, e, f = pairs.entries
    entries = [
        a._replace(label="x"),
        b._replace(label="x"),
        c,
        d._replace(images=c.images),
        e._replace(texts=f.texts),
        f,
    ]
    pairs = replace(pairs, entries=entries)
    batch = whole_batch(pairs)
    np.testing.assert_array_equal(batch.related, np.kron(np.eye(3), np.ones((2, 2))))


@pytest.mark.parametrize("steps", [0, 5])
def test_the_exported_model_scores_as_the_network_does(steps, monkeypatch):
    monkeypatch.setattr("modeling.model.BORROWED", 0)  # like hubness, it is left out of training
    pairs = make_pairs(40)
    untrained = Model.fit(pairs.texts, pairs.images)
    network = Adapter(untrained, SETTINGS)
    batch = whole_batch(pairs)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(steps):
        optimiser.zero_grad()
        network(batch).backward()
        optimiser.step()
    model = network.export() if steps else untrained
    exported = model.score(model.project(pairs.texts), model.project(pairs.images))
    # The neutral value is measured on the batch in one and on the references in the other.
    written = pairs.images.has_terms
    scores = network.eval().compare(batch).scores.detach().numpy()
    np.testing.assert_allclose(exported[:, written], scores[:, written], atol=1e-4)
    np.testing.assert_allclose(exported, scores, atol=0.05)


def test_training_learns_what_carries_over_to_unseen_pairs():
    start, best = train()
    unseen = make_pairs(100, seed=2)
    assert measure(best.model, unseen).mean_recall > measure(start.model, unseen).mean_recall + 30


def test_training_repeats_with_its_seed():
    first, second = (train(SETTINGS.model_copy(update={"epochs": 2}))[1] for _ in range(2))
    np.testing.assert_allclose(
        first.model.text_transfer.output_weight, second.model.text_transfer.output_weight, atol=1e-6
    )


def test_the_learning_rate_rises_briefly_and_then_falls():
    shares = np.array([schedule(step, 100) for step in range(100)])
    np.testing.assert_allclose(shares[:6], [0.2, 0.4, 0.6, 0.8, 1, 1])
    assert (np.diff(shares[5:]) < 0).all()
    assert 0 < shares[-1] < 0.001
    assert schedule(0, 1) == 1


def test_a_diverging_loss_stops_with_advice():
    with pytest.raises(InputError, match=r"lower train\.learning_rate"):
        train(SETTINGS.model_copy(update={"learning_rate": 1e30}))
