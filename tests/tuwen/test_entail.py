import json

import numpy as np
import pytest

from modeling.entailment import LABELS
from tests.parts import captioned, run_steps, tuwen, write_table


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def entail(workspace, tiny_flags):
    def call(*arguments, code=0):
        options = {"flags": tiny_flags, "code": code, "here": True}
        return tuwen("entail", "-w", workspace.location, *arguments, **options)

    return call


def claims(numbers, split):
    return [row | {"label": LABELS[row["image"] % 3], "split": split} for row in captioned(numbers)]


def test_thresholds_are_fitted_once_on_training_pairs_and_label_a_pair_as_they_do_a_table(
    workspace, settings, entail, tmp_path
):
    training = claims(range(18), "train")
    table = write_table(tmp_path / "t.csv", training + claims(range(20, 29), "test"))
    run_steps(workspace, settings, [table])

    first = entail("--pairs", table, "--json")
    found = json.loads(first.stdout)
    assert "fitted the thresholds on 18" in first.stderr
    assert found["thresholds"]["splits"] == ["train"]
    assert len(found["pairs"]) == 27
    cuts = [found["thresholds"]["neutral"], found["thresholds"]["entailment"]]
    for pair in found["pairs"]:
        number = int(pair["text"].removeprefix("图片 picture"))
        assert pair["image"].endswith(f"/{number}.jpg")
        assert pair["given"] == LABELS[number % 3]
        assert pair["label"] == LABELS[np.digitize(pair["similarity"], cuts)]
    tested = [(pair["given"], pair["label"]) for pair in found["pairs"] if pair["split"] == "test"]
    accuracy = found["accuracy"]
    assert accuracy["per_cent"] == pytest.approx(100 * sum(a == b for a, b in tested) / 9)
    assert all(accuracy["confusion"][a][b] == tested.count((a, b)) for a in LABELS for b in LABELS)

    row = found["pairs"][4]
    alone = entail("--image", row["image"], *row["text"].split(), "--json")
    assert "fitted" not in alone.stderr
    (pair,) = json.loads(alone.stdout)["pairs"]
    assert pair["similarity"] == pytest.approx(row["similarity"], abs=1e-2)
    assert pair["label"] == row["label"]

    (cached,) = (tmp_path / "cache/tuwen/entailment").iterdir()
    cached.write_bytes(cached.read_bytes()[:20])
    shown = entail("--pairs", table)
    assert f"neutral from {cuts[0]:.3f}" in shown.stdout
    assert f"accuracy {accuracy['per_cent']:.1f}% on 9 test pairs" in shown.stdout
    assert "missing.jpg" in entail("--image", "missing.jpg", "猫", code=2).stderr


def test_labelled_pairs_count_as_soon_as_they_are_prepared(workspace, settings, entail, tmp_path):
    plain = write_table(tmp_path / "plain.csv", captioned(range(30)))
    run_steps(workspace, settings, [plain])
    live, ask = workspace.snapshot().live.model, ("--image", tmp_path / "1.jpg", "图片", "--json")
    assert "the workspace has none" in entail(*ask, code=2).stderr
    for count in (3, 5):
        table = write_table(tmp_path / "t.csv", claims(range(count), "train"))
        run_steps(workspace, settings, [table], ["import_", "prepare"])
        found = json.loads(entail(*ask).stdout)
        assert (found["model"], found["thresholds"]["pairs"]) == (live, count)
    assert json.loads(entail("--pairs", plain, "--json").stdout)["accuracy"] is None


@pytest.mark.parametrize(
    "arguments", [[], ["猫"], ["--image", "a.jpg", " "], ["--pairs", "t.csv", "猫"]]
)
def test_it_takes_one_pair_or_one_table(entail, arguments):
    assert "give either" in entail(*arguments, code=2).stderr
