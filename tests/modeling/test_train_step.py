from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from corpus.records import Post
from corpus.workspace import Workspace
from modeling.model_unit import read_card, read_model
from tests.parts import COLOURS, captioned, changed, picture, run_steps, write_table
from tuwen.evaluate import evaluate, evaluate_table


def live_card(workspace):
    return read_card(workspace.models[workspace.snapshot().live.model])


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Pictures of one colour, named by it: a random backbone must be taught which is which."""
    folder, rows = tmp_path_factory.mktemp("colours"), []
    rng = np.random.default_rng(0)
    for number, (name, colour) in product(range(12), COLOURS.items()):
        shade = tuple(np.add(colour, rng.integers(-9, 9, 3)).tolist())
        Image.new("RGB", (40, 40), shade).save(folder / f"{name}{number}.png")
        split = {0: "val", 1: "test"}.get(number, "train")
        rows.append({"image": f"{name}{number}.png", "text": name * 8, "split": split})
    return write_table(folder / "colours.csv", rows)


@pytest.fixture
def eager(settings):
    return changed(settings, "train", min_posts=10, batch_size=12, learning_rate=3e-3, patience=30)


def test_a_trained_model_goes_live_and_beats_the_baseline(workspace, eager, colours):
    run_steps(workspace, eager, [colours])
    assert live_card(workspace).epoch > 0
    evaluation = evaluate(workspace, eager)
    assert evaluation.posts == 6
    assert evaluation.metrics.mean_recall > evaluation.untrained.mean_recall + 10
    assert evaluate_table(workspace, eager.with_targets([str(colours)])) == evaluation


def test_a_worse_model_stays_out_and_is_not_trained_again(workspace, eager, colours):
    run_steps(workspace, eager, [colours])
    live = workspace.snapshot().live
    lazy = changed(eager, "train", epochs=0)
    assert run_steps(workspace, lazy).steps["train"].made == 1
    assert workspace.snapshot().live == live
    assert run_steps(workspace, lazy).steps["train"].made == 0
    assert workspace.snapshot().live == live


def test_a_better_model_replaces_the_live_one_without_encoding_again(workspace, eager, colours):
    run_steps(workspace, changed(eager, "train", epochs=0), [colours])
    old, features = workspace.snapshot().live, set(Path(workspace.location, "features").rglob("*"))
    run_steps(workspace, eager, names=["train", "embed"])
    assert workspace.snapshot().live == old
    run_steps(workspace, eager, names=["index"])
    snapshot = workspace.snapshot()
    assert snapshot.live.model != old.model
    assert snapshot.rollback == old
    assert set(Path(workspace.location, "features").rglob("*")) == features


def test_a_run_trains_again_only_once_the_pairs_have_grown_a_fifth(workspace, settings, tmp_path):
    models = []
    for count in (10, 11, 12):
        run_steps(workspace, settings, [write_table(tmp_path / "t.csv", captioned(range(count)))])
        models.append(workspace.snapshot().trained)
    assert models[0] == models[1] != models[2]


def test_the_model_does_not_depend_on_how_posts_fell_into_shards(
    eager, colours, tmp_path, monkeypatch
):
    scores = []
    for size in (1000, 25):
        monkeypatch.setattr("corpus.batches.MAX_POSTS", size)
        workspace = Workspace(str(tmp_path / str(size)))
        run_steps(workspace, changed(eager, "train", epochs=4), [colours])
        scores.append(read_model(workspace.models[workspace.snapshot().live.model]).centres.text)
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_without_pairs_only_statistics_are_fitted(workspace, settings, colours):
    run_steps(workspace, settings, [colours.parent])
    assert live_card(workspace).summary.startswith("there are no image–text pairs")


def test_reposts_of_training_posts_are_dropped_from_a_hashed_test_split(
    workspace, settings, tmp_path
):
    urls = (url for n in range(999) if Post("", url := f"http://s/{n}").assigned_split == "test")
    text = "学院举办图文检索学术报告会，各实验室师生一百余人到场，围绕多模态模型讨论热烈"
    rows = [
        {"image": 1, "text": text, "split": "train"},
        {"image": 1, "text": "同一张图", "url": next(urls)},
        {"image": 2, "text": f"{text}！", "url": next(urls)},
        {"image": "copy.jpg", "text": "放大的图", "url": next(urls)},
        {"image": 3, "text": "全新的消息", "url": next(urls)},
        {"image": 1, "text": "用户指定的", "split": "test"},
    ]
    (tmp_path / "copy.jpg").write_bytes(picture(1, (640, 480)))
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)])
    evaluation = evaluate(workspace, settings)
    assert (evaluation.posts, evaluation.dropped) == (2, 3)
