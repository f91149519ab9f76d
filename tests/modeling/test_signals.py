from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch

from corpus.errors import InputError
from corpus.settings import TrainSettings, load_settings
from corpus.store import Store
from modeling.batching import Batches
from modeling.checkpoints import Checkpoints
from modeling.learner import Candidate, Learner
from modeling.methods import make_network
from modeling.metrics import measure
from modeling.model import Model
from modeling.training import fit
from tests.modeling.features import make_pairs, whole_batch

QUICK = {"batch_size": 32, "learning_rate": 3e-3, "hidden_size": 64, "epochs": 8}
PLAIN = {"writing_weight": 0.2, "lexical_weight": 0, "corrections": False}


def trained(earlier=None, **changes):
    settings, pairs = TrainSettings(**QUICK | changes), make_pairs(200)
    untrained, validation = Model.fit(pairs.texts, pairs.images, settings), make_pairs(100, seed=1)
    start = Candidate(0, untrained, measure(untrained, validation))
    with TemporaryDirectory() as folder:
        checkpoints = Checkpoints(Store(folder), "model")
        best = fit(start, pairs, validation, settings, checkpoints, earlier=earlier)
    assert best.epoch
    return best.model


def test_a_plain_score_is_a_fixed_sum_of_two_cosines_in_training_and_afterwards():
    pairs, model = make_pairs(20, seed=2), trained(**PLAIN)
    settings = TrainSettings(**QUICK | PLAIN)
    texts, writing = map(model.text_transfer, (pairs.texts.vectors, pairs.images.writing))
    expected = texts @ model.image_transfer(pairs.images.vectors).T
    expected += 0.2 * texts @ writing.T * pairs.images.has_terms
    scores = model.score(model.embed(pairs.texts), model.embed(pairs.images))
    np.testing.assert_allclose(scores, expected, atol=1e-5)
    network = make_network(Model.fit(pairs.texts, pairs.images, settings), settings)
    network.start_from(model)
    with torch.no_grad():
        np.testing.assert_allclose(
            network.eval().compare(whole_batch(pairs)).scores, expected, atol=1e-4
        )


def test_without_transfer_modules_only_the_scores_weights_are_learned():
    pairs, settings = make_pairs(64), TrainSettings(**QUICK, transfer=False)
    untrained, vectors = Model.fit(pairs.texts, pairs.images), pairs.texts.vectors
    learner = Learner(
        Candidate(0, untrained, measure(untrained, pairs)), settings, torch.device("cpu")
    )
    learner.descend(Batches(pairs, untrained, settings))
    model = learner.network.export()
    for transfer in (model.text_transfer, model.image_transfer):
        np.testing.assert_allclose(transfer(vectors), vectors, atol=1e-6)
    assert model.fusion.lexical != pytest.approx(3)


def test_a_signal_that_an_earlier_model_had_off_is_learned_again():
    assert trained(trained(**PLAIN)).fusion.lexical > 0.5


def test_pairs_of_one_modality_need_an_encoder_to_change():
    with pytest.raises(InputError, match='"texts" needs fine_tune = "lora" or "full"'):
        load_settings(flags=["train.fine_tune_on=texts"])
