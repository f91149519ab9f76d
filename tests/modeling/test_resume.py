import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from corpus import progress
from corpus.settings import TrainSettings
from corpus.store import Store
from corpus.units import Units
from modeling.checkpoints import Checkpoints
from modeling.learner import Candidate
from modeling.metrics import measure
from modeling.model import Model
from modeling.network import Trainable
from modeling.training import fit
from tests.modeling.features import make_pairs
from tests.parts import captioned, changed, run_steps, write_table

PER_EPOCH = 4
SETTINGS = TrainSettings(
    batch_size=16,
    learning_rate=0.03,
    hidden_size=16,
    dropout=0.3,
    epochs=30,
    patience=2,
    checkpoint_interval=0,
)


class Interrupted(Exception):
    pass


def interrupt():
    raise Interrupted


class Watcher(progress.Watcher):
    def __init__(self):
        self.notes = []
        self.batches = 0
        self.network = None

    def note(self, message):
        self.notes.append(message)


@contextmanager
def watching(stop_after=None, stop=interrupt):
    """Counts batches, and stops in the one that follows `stop_after`, once it has drawn dropout."""
    watcher = Watcher()

    def count(module, *_):
        if isinstance(module, Trainable):
            if watcher.batches == stop_after:
                stop()
            watcher.batches += 1
            watcher.network = module

    with torch.nn.modules.module.register_module_forward_hook(count), progress.watched_by(watcher):
        yield watcher


def train(location, settings=SETTINGS, **stopping):
    """Returns the watcher, and the outcome: the best model, and the weights at the very end."""
    pairs, validation = make_pairs(16 * PER_EPOCH), make_pairs(30, seed=1)
    untrained = Model.fit(pairs.texts, pairs.images)
    start = Candidate(0, untrained, measure(untrained, validation))
    checkpoints = Checkpoints(Store(str(location)), "model")
    with watching(**stopping) as watcher, pytest.MonkeyPatch.context() as patch:
        patch.setattr("modeling.training.best_device", lambda: torch.device("cpu"))
        epoch, model, metrics, curves = fit(start, pairs, validation, settings, checkpoints)
    arrays = (*model.centres, *model.text_transfer, *model.image_transfer)
    last = watcher.network.state_dict().values()
    return watcher, {
        "epoch": epoch,
        "metrics": metrics,
        "curves": curves,
        "best": (model.fusion, model.averages, [array.tobytes() for array in arrays]),
        "last": [tensor.numpy().tobytes() for tensor in last],
    }


def train_until(batches, location, settings=SETTINGS):
    with pytest.raises(Interrupted):
        train(location, settings, stop_after=batches)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    watcher, outcome = train(tmp_path_factory.mktemp("undisturbed"))
    assert watcher.notes == []
    # It stops early, so a resume that forgot the best epoch would stop elsewhere.
    assert 3 <= outcome["epoch"] < SETTINGS.epochs - SETTINGS.patience
    assert watcher.batches == (outcome["epoch"] + SETTINGS.patience) * PER_EPOCH
    return watcher.batches, outcome


@pytest.mark.parametrize(
    "stops",
    [
        pytest.param(lambda best: [0], id="before any checkpoint"),
        pytest.param(lambda best: [2], id="in the first epoch"),
        pytest.param(lambda best: [PER_EPOCH + 1], id="mid-epoch"),
        pytest.param(lambda best: [2 * PER_EPOCH], id="at an epoch's edge"),
        pytest.param(lambda best: [best], id="at the best epoch's edge"),
        pytest.param(lambda best: [best + PER_EPOCH + 1], id="after the best epoch"),
        pytest.param(lambda best: [3, best - 2, 1, 2], id="again and again"),
    ],
)
def test_an_interrupted_training_ends_the_same_and_repeats_no_finished_batch(
    stops, undisturbed, tmp_path
):
    batches, expected = undisturbed
    stops = stops(expected["epoch"] * PER_EPOCH)
    for stop in stops:
        train_until(stop, tmp_path)
    watcher, outcome = train(tmp_path)
    assert outcome == expected
    assert watcher.batches == batches - sum(stops)


def test_a_killed_training_ends_the_same(undisturbed, tmp_path):
    script = "import os, sys; from tests.modeling.test_resume import train\n"
    script += "train(sys.argv[1], stop_after=6, stop=lambda: os.kill(os.getpid(), 9))"
    killed = subprocess.run([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    watcher, outcome = train(tmp_path)
    assert watcher.notes == ["training resumes in epoch 2, after batch 2 of 4"]
    assert (watcher.batches + 6, outcome) == undisturbed


def test_only_the_newest_checkpoint_is_kept(location):
    store = Store(location)
    store.put("checkpoints/model/0000000000/left-by-a-kill.safetensors", b"")
    train_until(3, location)
    assert store.list("checkpoints/model") == ["0000000003", "0000000003.json"]


def test_no_checkpoint_is_written_before_its_interval(tmp_path):
    train_until(6, tmp_path, SETTINGS.model_copy(update={"checkpoint_interval": 1e9}))
    assert list(tmp_path.iterdir()) == []


def without_details(manifest):
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"details": {}}))


DAMAGE = {
    "file cut": lambda folder: next(folder.iterdir()).write_bytes(b"cut"),
    "file missing": lambda folder: next(folder.iterdir()).unlink(),
    "manifest cut": lambda folder: folder.with_suffix(".json").write_text("{"),
    "details missing": lambda folder: without_details(folder.with_suffix(".json")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_with_its_only_checkpoint_damaged_training_starts_again(damage, undisturbed, tmp_path):
    train_until(6, tmp_path)
    DAMAGE[damage](tmp_path / "checkpoints/model/0000000006")
    watcher, outcome = train(tmp_path)
    assert watcher.notes == ["discarded the damaged checkpoint checkpoints/model/0000000006"]
    assert (watcher.batches, outcome) == undisturbed


def test_a_damaged_checkpoint_gives_way_to_an_older_one_and_is_written_anew(
    undisturbed, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(Units, "delete", lambda *_: None)
        train_until(6, tmp_path)
    DAMAGE["file cut"](tmp_path / "checkpoints/model/0000000006")
    train_until(1, tmp_path)
    watcher, outcome = train(tmp_path)
    assert watcher.notes == ["training resumes in epoch 2, after batch 2 of 4"]
    assert (watcher.batches + 6, outcome) == undisturbed


@pytest.fixture
def prepared(workspace, settings, tmp_path):
    """Settings for a workspace that is ready to train: two epochs of three batches."""
    rows = [row | {"split": "val" if row["image"] < 6 else "train"} for row in captioned(range(18))]
    settings = changed(
        settings, "train", min_posts=10, batch_size=4, epochs=2, checkpoint_interval=0
    )
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)], ["import_", "prepare"])
    return settings


def test_the_step_resumes_under_another_interval_and_leaves_no_checkpoints(workspace, prepared):
    for settings in (changed(prepared, "train", seed=1), prepared):
        with pytest.raises(Interrupted), watching(stop_after=4):
            run_steps(workspace, settings, names=["train"])
    assert len(workspace.store.list("checkpoints")) == 2
    with watching() as watcher:
        run_steps(workspace, changed(prepared, "train", checkpoint_interval=5), names=["train"])
    assert watcher.batches == 2
    assert "checkpoints" not in workspace.store.list()


def test_a_rerun_that_finds_the_model_committed_drops_checkpoints(workspace, prepared, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr("modeling.step.drop_checkpoints", lambda _: interrupt())
        run_steps(workspace, prepared, names=["train"])
    for _ in ("not yet published", "published"):
        workspace.store.put("checkpoints/other/0000000001.json", b"")
        assert run_steps(workspace, prepared, names=["train"]).steps["train"].made == 0
        assert "checkpoints" not in workspace.store.list()
