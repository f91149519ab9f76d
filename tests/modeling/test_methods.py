import statistics
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch

from corpus.settings import TrainSettings
from modeling.methods import make_network
from modeling.methods.soft_margin import soft_margins
from modeling.metrics import measure
from modeling.model import Model
from modeling.variants import Variants
from tests.modeling.features import WIDTH, make_pairs, whole_batch, with_frames
from tests.modeling.test_adapter import SETTINGS, train


def network_and_batch(seed, **settings):
    """In double precision, away from the start, with two posts of one class and a shared image."""
    pairs = make_pairs(7, seed)
    a, b, c, d, e, f, g = pairs.entries
    entries = [a._replace(label="x"), b._replace(label="x"), c, d._replace(images=c.images)]
    pairs = replace(pairs, entries=[*entries, e._replace(texts=e.texts + f.texts), g])
    torch.manual_seed(seed)
    untrained = Model.fit(pairs.texts, pairs.images)
    network = make_network(untrained, TrainSettings(hidden_size=8, dropout=0, **settings)).double()
    for parameter in network.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    batch = whole_batch(pairs)
    floats = {
        name: value.double()
        for name, value in batch._asdict().items()
        if torch.is_tensor(value) and value.is_floating_point()
    }
    for name in ("second_images", "text_expert", "image_expert"):
        floats[name] = torch.nn.functional.normalize(torch.randn_like(floats[name]), dim=-1)
    return network, batch._replace(**floats)


def assert_same_value_and_gradients(fast, slow, network):
    torch.testing.assert_close(fast, slow)
    parameters = list(network.parameters())
    fast, slow = (torch.autograd.grad(x, parameters, materialize_grads=True) for x in (fast, slow))
    torch.testing.assert_close(fast, slow)
    assert fast[-1].abs().sum() > 0


@pytest.mark.parametrize("seed", range(3))
def test_the_multiview_loss_and_its_gradients_match_the_equation(seed):
    weights = {"text": 0.3, "media": 0.5, "text_to_media": 0.7, "media_to_text": 1.1}
    network, batch = network_and_batch(
        seed, method="multiview", **{f"weight_{name}": value for name, value in weights.items()}
    )
    h2, h3, scores = network.compare(batch)
    h1, h4 = network.embed_texts(batch.second_texts), network.embed_images(batch.second_images)
    rows, temperature = range(len(scores)), network.log_temperature.exp()

    def loss(product):
        total = 0
        for i in rows:
            others = [j for j in rows if j == i or not batch.related[i, j]]
            below = sum(torch.exp(product(i, j) / temperature) for j in others)
            total = total + torch.log(torch.exp(product(i, i) / temperature) / below)
        return -total / len(rows)

    slow = (
        0.3 * loss(lambda i, j: h1[i] @ h2[j])
        + 0.5 * loss(lambda i, j: h3[i] @ h4[j])
        + 0.7 * loss(lambda i, j: scores[i, j])
        + 1.1 * loss(lambda i, j: scores[j, i])
    )
    assert_same_value_and_gradients(network(batch), slow, network)


@pytest.mark.parametrize(("epoch", "share"), [(1, 0), (2, 0.3), (3, 0.6), (9, 1)])
def test_the_soft_margin_loss_and_its_gradients_match_the_equation(epoch, share):
    m, sigma = 0.2, 0.1
    network, batch = network_and_batch(epoch, method="soft-margin", margin=m, margin_spread=sigma)
    batch = batch._replace(epoch=epoch, share_done=share)
    texts, images, scores = network.compare(batch)
    rows = range(len(scores))

    def margins(expert):
        apart = {
            (i, j): 1 - torch.cosine_similarity(expert[i], expert[j], dim=0).item()
            for i, j in permutations(rows, 2)
        }
        mean, deviation = statistics.mean(apart.values()), statistics.pstdev(apart.values())
        return {pair: m + sigma * (distance - mean) / deviation for pair, distance in apart.items()}

    dynamic = margins(texts), margins(images)
    static = margins(batch.text_expert), margins(batch.image_expert)

    def cost(s, i, j):
        def h(margin):
            return (margin + s[i, j] - s[i, i]).clamp(min=0)

        soft = [sum(h(expert[i, j]) for expert in experts) for experts in (dynamic, static)]
        return h(m) + share * soft[0] + (1 - share) * soft[1]

    slow = 0
    for s in (scores, scores.T):
        for i in rows:
            costs = [cost(s, i, j) for j in rows if not batch.related[i, j]]
            slow = slow + (max(costs) if epoch > 2 else sum(costs) / len(costs)) / len(rows)
    assert_same_value_and_gradients(network(batch), slow, network)


def test_an_expert_that_tells_nothing_apart_gives_the_hard_margin():
    expert = torch.nn.functional.normalize(torch.ones(5, 300))
    torch.testing.assert_close(
        soft_margins(expert, 0.05, 0.025), torch.full((5, 5), 0.05), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("method", ["multiview", "soft-margin"])
@pytest.mark.parametrize("epoch", [1, 9])
def test_a_batch_without_negatives_costs_nothing(method, epoch):
    network, batch = network_and_batch(0, method=method)
    loss = network(batch._replace(related=torch.ones_like(batch.related), epoch=epoch))
    loss.backward()
    assert loss == 0
    assert all(p.grad is None or not p.grad.any() for p in network.parameters())


def test_a_second_text_is_any_other_of_the_same_post():
    pairs = make_pairs(4)
    a, b, c, d = pairs.entries
    pairs = replace(pairs, entries=[a._replace(texts=a.texts + b.texts + c.texts), d])
    vectors = torch.tensor(pairs.texts.vectors)
    drawn = {
        pair
        for seed in range(20)
        for pair in enumerate(
            (whole_batch(pairs, seed).second_texts @ vectors.T).argmax(1).tolist()
        )
    }
    assert drawn == {*permutations(range(3), 2), (3, 3)}


@pytest.mark.parametrize("method", ["multiview", "soft-margin"])
def test_a_method_learns_what_carries_over_to_unseen_pairs(method):
    start, best = train(SETTINGS.model_copy(update={"method": method}))
    unseen = make_pairs(100, seed=2)
    assert measure(best.model, unseen).mean_recall > measure(start.model, unseen).mean_recall + 30


def test_the_two_views_of_a_pair_differ_and_belong_to_it():
    pairs = make_pairs(60)
    rows = np.arange(60, dtype=np.float32)[:, None]
    views = [np.tile(100 * view + rows, (1, WIDTH)) for view in (1, 2)]
    batch = whole_batch(pairs, variants=Variants(text_views=views, image_views=views))
    for both in ((batch.texts, batch.second_texts), (batch.images, batch.second_images)):
        first, second = (torch.where(x[:, 0] < 2, torch.arange(60), x[:, 0]).long() for x in both)
        assert (first % 100).tolist() == (second % 100).tolist() == list(range(60))
        drawn = zip((first // 100).tolist(), (second // 100).tolist(), strict=True)
        assert set(drawn) == set(permutations(range(3), 2))


def test_the_aggregator_learns_which_frames_matter_and_is_exported():
    pairs = with_frames(make_pairs(200))
    settings = SETTINGS.model_copy(update={"method": "multiview", "dropout": 0})
    network = make_network(Model.fit(pairs.texts, pairs.images), settings)
    batch, optimiser = whole_batch(pairs), torch.optim.Adam(network.parameters(), 0.02)
    assert batch.second_images.shape == (200, 2, WIDTH)
    for _ in range(40):
        optimiser.zero_grad()
        network(batch).backward()
        optimiser.step()
    assert (batch.images @ network.attention).softmax(dim=1)[:, 0].mean() > 0.5
    exported = network.export().project(pairs.images).vectors
    np.testing.assert_allclose(exported, network.eval().compare(batch).images.detach(), atol=1e-4)
