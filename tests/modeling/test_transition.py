import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from corpus.errors import InputError
from corpus.settings import TrainSettings
from corpus.store import Store
from modeling.checkpoints import Checkpoints
from modeling.extractors import Scale
from modeling.learner import Chosen
from modeling.methods.transition import TransitionNetwork
from modeling.metrics import measure_ways
from modeling.processes import followed
from modeling.side_batching import NO_CLASS, SideBatches
from modeling.sides import Side, Sides
from modeling.transition import SIDES, Transition
from modeling.transition_learner import TransitionLearner, fit_transition, statistics_of
from tests.modeling.test_processes import followers_find_the_tests  # noqa: F401
from tests.modeling.test_resume import Interrupted, watching

CPU = torch.device("cpu")
HEADS = TrainSettings(
    method="transition", extractor="backbone", hidden_size=8, dropout=0, batch_size=12
)
SCRATCH = HEADS.model_copy(update={"extractor": "scratch"})


class Pixels:
    def __init__(self, values):
        self.shape, self._values = values.shape, values

    def __getitem__(self, rows):
        return self._values[rows]


def make_sides(groups, other_groups=None, classes=None, pixels=False, seed=0):
    """Each side's images are those of its own class's centre, with noise."""
    count = max(groups) + 1

    def side(number, own):
        shape = ((5, 1)[number], 32, 32) if pixels else (6,)
        centres = np.random.default_rng(number).normal(size=(count, *shape))
        noise = np.random.default_rng([seed, number]).normal(size=(len(own), *shape))
        values = (centres[own] + 0.5 * noise).astype(np.float32)
        marked = sparse.csr_array(np.eye(count, dtype=bool)[own])
        return Side([""] * len(own), Pixels(1000 * values) if pixels else values, marked)

    sides = side(0, groups), side(1, other_groups or groups)
    return Sides([], dict(zip(SIDES, sides, strict=True)), count if classes is None else classes)


def disturbed(network):
    """At the start most gradients are zero, and W is its own inverse."""
    for parameter in network.parameters():
        parameter.data += 0.3 / parameter[0].numel() ** 0.5 * torch.randn_like(parameter)
    return network


def make_network(sides, settings):
    torch.manual_seed(0)
    statistics = [statistics_of(side.inputs) for side in sides.by_kind.values()]
    return disturbed(TransitionNetwork(statistics, sides.classes, settings))


def slow_loss(network, batch):
    x, z, w = network.first(batch.images), network.second(batch.images_b), network.transition.weight
    rows, related, settings = range(len(x)), batch.related, network.settings

    def triplets(anchors, others, margin, is_within=False):
        hinges = []
        for i in rows:
            positives = [j for j in rows if related[i, j] and not (is_within and i == j)]
            for n in (n for n in rows if positives and not related[i, n]):
                farthest = max((anchors[i] - others[p]).norm() for p in positives)
                hinges.append((margin + farthest - (anchors[i] - others[n]).norm()).relu())
        return sum(hinges) / len(hinges)

    def cross_entropy(features, classifier):
        labelled = [i for i in rows if batch.classes[i] != NO_CLASS]
        chances = [(features[i] @ classifier).softmax(0)[batch.classes[i]] for i in labelled]
        return -sum(chance.log() for chance in chances) / len(chances)

    forth, back = [w @ one for one in x], [torch.linalg.solve(w, one) for one in z]
    across = ((x, back), (back, x), (z, forth), (forth, z))
    return (
        sum(map(cross_entropy, (x, z), network.classifiers))
        + sum(triplets(own, own, settings.margin_within, True) for own in (x, z))
        + sum(triplets(anchors, others, settings.margin_across) for anchors, others in across)
    )


def test_the_loss_and_its_gradients_are_those_of_the_equation():
    sides = make_sides([0, 0, 0, 1, 1, 2, 3, 3], classes=3)
    settings = HEADS.model_copy(update={"margin_across": 0.2, "margin_within": 0.7})
    network = make_network(sides, settings).double()
    batch = SideBatches(sides, settings).batch(0, CPU)
    fast, slow = network(batch), slow_loss(network, batch)
    torch.testing.assert_close(fast, slow)
    gradients = [torch.autograd.grad(loss, list(network.parameters())) for loss in (fast, slow)]
    torch.testing.assert_close(*gradients)
    assert all(gradient.any() for gradient in gradients[0])


@pytest.mark.parametrize("settings", [HEADS, SCRATCH])
def test_the_stored_model_gives_the_vectors_of_the_network(settings):
    sides = make_sides([0, 0, 1, 1, 2], pixels=settings is SCRATCH)
    network = make_network(sides, settings)
    network(SideBatches(sides, settings).batch(0, CPU))  # moves the running statistics
    model = Transition.from_bytes(network.eval().export().to_bytes())
    for kind, module in zip(SIDES, (network.first, network.second), strict=True):
        inputs = sides.by_kind[kind].inputs
        expected = module(inputs[np.arange(5)]).detach()
        np.testing.assert_allclose(model.embed(kind, inputs), expected, atol=1e-5)


def test_a_query_ranks_the_gallery_by_euclidean_distance_in_the_gallerys_space():
    sides = make_sides(list(range(9)))
    model = make_network(sides, HEADS).export()
    x, z = (model.embed(kind, side.inputs) for kind, side in sides.by_kind.items())
    carried = (x @ model.matrix.T, np.linalg.solve(model.matrix, z.T).T)
    for way, queries, gallery in zip(sides.directions(model), carried, (z, x), strict=True):
        nearest = np.linalg.norm(queries[:, None] - gallery, axis=2).argsort()
        np.testing.assert_array_equal((-way.scores_for(slice(None))).argsort(), nearest)


def test_band_statistics_pass_over_gaps_and_constant_bands():
    values = np.random.default_rng(0).normal(900, 40, (7, 3, 8, 8)).astype(np.float32)
    values[0, 0], values[:, 1], values[:, 2] = np.nan, 5, np.nan
    scale = statistics_of(Pixels(values))
    expected = Scale([values[1:, 0].mean(), 5, 0], [values[1:, 0].std(), 1, 1])
    np.testing.assert_allclose(scale, expected, rtol=1e-5)
    assert not scale(values)[0].any()


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=2, max_size=5))
def test_an_epoch_shows_every_image_beside_one_of_its_own_class(sizes):
    first, second = (np.repeat(range(len(sizes)), own).tolist() for own in zip(*sizes, strict=True))
    sides = make_sides(first, second)
    batches = SideBatches(sides, HEADS.model_copy(update={"batch_size": 3}))
    epoch = [batches.batch(step, CPU) for step in range(batches.per_epoch)]
    for number, (groups, side) in enumerate(
        zip((first, second), sides.by_kind.values(), strict=True)
    ):
        shown = {
            (tuple(row), label)
            for batch in epoch
            for row, label in zip(batch[number], batch.classes.tolist(), strict=True)
        }
        assert shown == set(zip(map(tuple, side.inputs), groups, strict=True))
    assert all((one.related == (one.classes[:, None] == one.classes)).all() for one in epoch)


def train(folder, stop_after=None, **changes):
    changes = {"learning_rate": 0.05, "epochs": 8, "patience": 8, "dropout": 0.2} | changes
    sides = (make_sides([0, 1, 2, 3] * 6, seed=seed) for seed in (0, 1))
    with watching(stop_after):
        checkpoints = Checkpoints(Store(str(folder)), "model")
        return fit_transition(*sides, HEADS.model_copy(update=changes), checkpoints)


def test_w_has_norm_one_and_a_bounded_condition_and_is_not_orthogonal(tmp_path):
    start, best = train(tmp_path, max_condition=2)
    assert best.validation.mean_map > max(80, start.validation.mean_map + 20)
    values = np.linalg.svd(best.model.matrix, compute_uv=False)
    assert values[0] == pytest.approx(1, abs=1e-5)
    assert 0.5 - 1e-5 < values[-1] < 0.9
    assert (train(tmp_path, common_space=True)[1].model.matrix == np.eye(6)).all()


def test_w_moves_to_the_nearest_allowed_matrix_also_among_equal_singular_values():
    network = make_network(make_sides([0, 1]), HEADS)
    left, right = torch.linalg.qr(torch.randn(2, 6, 6)).Q
    w = network.transition.weight
    w.data = left * torch.tensor([3, 1, 1, 1, 0.5, 0.01]) @ right
    network.constrain()
    torch.testing.assert_close(w.data, left * torch.tensor([1, 1, 1, 1, 0.5, 0.1]) @ right)


def test_an_interrupted_training_resumes_to_the_very_same_model(tmp_path):
    _, whole = train(tmp_path / "whole")
    with pytest.raises(Interrupted):
        train(tmp_path / "cut", stop_after=5, checkpoint_interval=0)
    _, resumed = train(tmp_path / "cut", stop_after=16 - 5)
    assert (resumed.model.to_bytes(), resumed.curves) == (whole.model.to_bytes(), whole.curves)


def test_a_loss_that_is_not_finite_stops_the_training(tmp_path):
    with pytest.raises(InputError, match=r"lower train\.learning_rate"):
        train(tmp_path, learning_rate=1e30)


def one_step_from_scratch(device):
    """In double precision, since a ReLU turns rounding into a different gradient."""
    sides = make_sides([0, 0, 1, 1, 2], pixels=True)
    model = make_network(sides, SCRATCH).export()
    statistics = [extractor.scale for extractor in model.extractors.values()]
    start = Chosen(0, model, measure_ways(sides.directions(model)))
    learner = TransitionLearner(statistics, 3, start, SCRATCH, device)
    network = disturbed(learner.network).double()
    loss = learner.descend(SideBatches(sides, SCRATCH))
    statistics = {name: b for name, b in network.named_buffers() if b.is_floating_point()}
    return loss, {name: p.grad for name, p in network.named_parameters()}, statistics


def test_two_processes_give_the_loss_gradients_and_statistics_of_one():
    alone = one_step_from_scratch(CPU)
    with followed(one_step_from_scratch, 2, CPU):
        torch.testing.assert_close(one_step_from_scratch(CPU), alone)
