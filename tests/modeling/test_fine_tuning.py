from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from corpus.errors import InputError
from corpus.records import Text
from corpus.settings import load_settings
from corpus.workspace import Workspace
from modeling.batching import Batches
from modeling.encoder import load_encoder, tuned_folder
from modeling.fine_tuned import FINE_TUNED, FineTuned
from modeling.fine_tuning import FineTuner, Material, reencoded
from modeling.learner import Candidate, Learner
from modeling.machine_copies import collect_garbage_and_copies
from modeling.metrics import measure
from modeling.model import Model
from modeling.model_unit import backbone_of, fitted_on, read_card
from modeling.originals import Originals, Picture, inputs_in
from modeling.pairs import Splits
from modeling.processes import followed
from modeling.terms import from_counts
from modeling.towers import Towers
from modeling.weights import fine_tuning_file
from retrieval.request import Request
from retrieval.search import Searcher
from tests.modeling.features import make_pairs
from tests.modeling.test_adapter import SETTINGS, train
from tests.modeling.test_examples import EXAMPLES, PITCHES, coloured, live
from tests.modeling.test_resume import Interrupted, interrupt, watching
from tests.parts import changed, copy_of, run_steps
from tuwen.evaluate import evaluate, evaluate_table
from tuwen.forget import forget, marks_for

CPU = torch.device("cpu")


@pytest.fixture(scope="module", autouse=True)
def own_machine_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        yield


@pytest.fixture(scope="module")
def frozen(tiny_flags, tmp_path_factory):
    """A workspace of images and videos with an untrained model, and settings that fine-tune."""
    train = "min_posts=6 batch_size=6 epochs=0 fine_tune_epochs=8 fine_tune_rate=0.01 chunk_size=4"
    flags = [*tiny_flags, "media.frames=2", *(f"train.{setting}" for setting in train.split())]
    settings = load_settings(EXAMPLES / "lora.toml", [*flags, "train.checkpoint_interval=0"])
    workspace = Workspace(str(tmp_path_factory.mktemp("frozen") / "workspace"))
    table, names = coloured(tmp_path_factory.mktemp("images"), "image")
    films, _ = coloured(tmp_path_factory.mktemp("videos"), "video")
    films.write_text(films.read_text("utf-8").replace(".test/", ".test/film"), "utf-8")
    run_steps(workspace, changed(settings, "train", fine_tune="none"), [table, films])
    return workspace, settings, names


def tuner_and_batches(workspace, settings, kind, device=CPU):
    backbone, shards = read_card(live(workspace)).backbone, workspace.snapshot().shards
    pairs, _ = Splits(workspace, shards).load(backbone, "val", 12, kind)
    originals = Originals.of(pairs, kind, workspace.shards, shards)
    untrained = Model.fit(pairs.texts, pairs.images)
    start = Candidate(0, untrained, measure(untrained, pairs))
    tuner = FineTuner(Material(backbone, originals, originals), start, settings, device)
    return tuner, Batches(pairs, untrained, settings), originals


def gradients(workspace, settings, kind, device=CPU):
    tuner, batches, _ = tuner_and_batches(workspace, settings, kind, device)
    loss = tuner.descend(batches)
    flat = [
        p.new_zeros(p.numel()) if p.grad is None else p.grad.flatten() for p in tuner.parameters
    ]
    return loss, torch.cat(flat)


@pytest.mark.parametrize(("fine_tune", "kind"), [("lora", "image"), ("full", "video")])
def test_cached_gradients_are_those_of_one_pass_over_the_whole_batch(
    frozen, fine_tune, kind, monkeypatch
):
    workspace, settings, _ = frozen
    changes = {"fine_tune": fine_tune, "epochs": 1, "views": 1, "weight_text": 1, "weight_media": 1}
    settings = settings.train.model_copy(update=changes)
    cached = gradients(workspace, settings, kind)
    monkeypatch.setattr(Towers, "_cached", Towers._encode)
    torch.testing.assert_close(cached, gradients(workspace, settings, kind), rtol=1e-3, atol=1e-3)
    assert cached[1][:1000].abs().max() > 0.01


@pytest.mark.parametrize(
    ("chunk_size", "most_held", "passes", "reads"),
    [(6, 512, 1, 12), (2, 512, 5, 12), (2, 2, 5, 10)],
)
def test_pictures_are_read_once_and_ahead_and_the_last_chunk_is_encoded_once(
    frozen, chunk_size, most_held, passes, reads, monkeypatch
):
    """Of each batch's 6 pictures, the last case holds 2, and reads 2 twice and the last 2 once."""
    workspace, settings, _ = frozen
    settings = settings.train.model_copy(update={"epochs": 1, "chunk_size": chunk_size})
    tuner, batches, _ = tuner_and_batches(workspace, settings, "image")
    read, encoded, real = [], [], Picture.read
    monkeypatch.setattr("modeling.towers.MAX_HELD", most_held)
    monkeypatch.setattr(Picture, "read", lambda picture: read.append(picture) or real(picture))
    tuner.towers.model.vision_model.register_forward_hook(lambda *_: encoded.append(1))
    tuner.descend(batches)
    wait(tuner.towers._held.values())
    assert (len(encoded), len(read)) == (passes, reads)
    tuner.descend(batches)
    assert len(read) == (12 if most_held > 6 else 16)


@pytest.mark.parametrize("kind", ["image", "video"])
def test_fine_tuning_starts_at_the_loss_and_recall_of_the_cached_features(frozen, kind):
    workspace, settings, _ = frozen
    settings = settings.train.model_copy(update={"epochs": 1})
    backbone, shards = read_card(live(workspace)).backbone, workspace.snapshot().shards
    pairs, _ = Splits(workspace, shards).load(backbone, "val", 12, kind)
    originals = Originals.of(pairs, kind, workspace.shards, shards)
    rows = np.arange(12) % 3  # as if every other one showed a text
    terms = from_counts([{row: 1} if row % 2 else {} for row in range(12)])
    pairs = replace(
        pairs, images=replace(pairs.images, terms=terms, writing=pairs.texts.vectors[rows])
    )
    originals = replace(originals, writing=[originals.texts[row] for row in rows])
    untrained = Model.fit(pairs.texts, pairs.images)
    start, batches = (
        Candidate(0, untrained, measure(untrained, pairs)),
        Batches(pairs, untrained, settings),
    )
    tuner = FineTuner(Material(backbone, originals, originals), start, settings, CPU)
    assert tuner._measure(pairs).mean_recall == start.validation.mean_recall
    again = reencoded(pairs, originals, tuner.towers.encoder, (Text, Picture))
    assert Model.fit(again.texts, again.images).fusion == pytest.approx(untrained.fusion, abs=1e-4)
    assert tuner.descend(batches) == pytest.approx(
        Learner(start, settings, CPU).descend(batches), rel=1e-3
    )


def test_two_processes_give_the_backbone_the_gradients_of_one(frozen):
    workspace, settings, _ = frozen
    settings = settings.train.model_copy(update={"epochs": 1, "views": 1, "weight_media": 1})
    job = partial(gradients, workspace, settings, "image")
    alone = job()
    with followed(job, 2, CPU):
        torch.testing.assert_close(job(), alone, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("fine_tune", ["lora", "full"])
def test_the_stored_weights_encode_as_the_backbone_did_in_training(frozen, fine_tune):
    workspace, settings, _ = frozen
    settings = settings.train.model_copy(update={"fine_tune": fine_tune, "epochs": 1})
    tuner, batches, originals = tuner_and_batches(workspace, settings, "image")
    texts = [*inputs_in(originals.texts), Text("图片", "a b 学术" * 30)]
    pictures = inputs_in(originals.images)
    before = tuner.towers.encoder.texts(texts)
    tuner.descend(batches)
    tuner._best_state = tuner.checkpoint().state.network
    backbone = FineTuned(tuner.best_weights()).applied_to(read_card(live(workspace)).backbone)
    encoder = load_encoder(backbone, "torch", 1)
    np.testing.assert_allclose(encoder.texts(texts), tuner.towers.texts(texts).detach(), atol=1e-4)
    images = encoder.images(picture.read() for picture in pictures)
    np.testing.assert_allclose(images, tuner.towers.images(pictures).detach(), atol=1e-4)
    assert np.abs(encoder.texts(texts) - before).max() > 0.01


@pytest.fixture(scope="module")
def tuned(frozen, tmp_path_factory):
    workspace = copy_of(frozen[0], tmp_path_factory.mktemp("tuned") / "workspace")
    run_steps(workspace, frozen[1], names=["train", "embed", "index"], train={"promote": True})
    return workspace


@pytest.mark.parametrize("engine", ["torch", "openvino"])
def test_a_fine_tuned_workspace_is_searched_on_another_machine(
    frozen, tuned, engine, tmp_path, monkeypatch
):
    _, settings, names = frozen
    assert read_card(live(tuned)).summary.startswith("fine-tuning raised")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    load_encoder.cache_clear()
    searcher = Searcher(
        copy_of(tuned, tmp_path / "moved"), changed(settings, "backbone", engine=engine)
    )
    found = searcher.by_texts([name * 8 for name in PITCHES], Request(k=1))
    assert [names[hits[0].sha256] for hits in found] == list(PITCHES)


def test_an_interrupted_fine_tuning_ends_the_same_and_is_not_done_twice(
    frozen, tuned, tmp_path, monkeypatch
):
    workspace, settings = copy_of(frozen[0], tmp_path / "copy"), frozen[1]
    with pytest.raises(Interrupted), watching(stop_after=5):
        run_steps(workspace, settings, names=["train"])
    with monkeypatch.context() as patch, pytest.raises(Interrupted), watching() as watcher:
        patch.setattr("modeling.fitting.commit_model", lambda *_: interrupt())
        run_steps(workspace, settings, names=["train"])
    assert "training resumes in epoch 3, after batch 1 of 2" in watcher.notes
    monkeypatch.setattr("modeling.fine_tuning.fine_tune", lambda *_: interrupt())
    run_steps(workspace, settings, names=["train"])
    assert workspace.models[workspace.snapshot().trained].read(FINE_TUNED) == live(tuned).read(
        FINE_TUNED
    )


def test_the_untrained_baseline_is_the_backbone_as_it_came(frozen, tuned, tmp_path):
    table, _ = coloured(tmp_path, "image")
    rows = table.read_text("utf-8").replace(",train,", ",test,").replace(",val,", ",test,")
    table.write_text(rows.replace(".test/", ".test/new"), "utf-8")
    settings, found = frozen[1].with_targets([str(table)]), []
    for name, original in {"frozen": frozen[0], "tuned": tuned}.items():
        workspace = copy_of(original, tmp_path / name)
        given = evaluate_table(workspace, settings)
        run_steps(workspace, frozen[1], [table], names=["import_", "prepare"])
        outcomes = read_card(live(workspace)).outcomes.values()
        cards = [outcome.untrained_validation for outcome in outcomes]
        found.append([given.untrained, evaluate(workspace, settings).untrained, *cards])
    assert found[0] == found[1]
    assert given.metrics.mean_recall > given.untrained.mean_recall


def test_a_backbone_that_fine_tuning_made_worse_than_it_came_is_rejected(
    frozen, tuned, tmp_path, monkeypatch
):
    workspace = copy_of(tuned, tmp_path / "copy")
    weights = safetensors.torch.load(live(tuned).read(FINE_TUNED))
    blind = weights | {"visual_projection.weight": torch.zeros(24, 32)}
    result = FineTuned(safetensors.torch.save(blind))
    monkeypatch.setattr("modeling.fine_tuning.fine_tune", lambda *_: result)
    with watching() as watcher:
        run_steps(workspace, changed(frozen[1], "train", seed=1), names=["train"])
    assert workspace.snapshot().accepted == live(tuned).name != workspace.snapshot().trained
    assert "and the untrained one" in watcher.notes[-1]


def test_a_model_that_learned_from_a_forgotten_post_cannot_be_started_from(frozen, tuned, tmp_path):
    workspace, settings = copy_of(tuned, tmp_path / "copy"), frozen[1]
    forget(workspace, settings, marks_for(settings, ["example.test/0"], [], [], [], []), None)
    settings = changed(settings, "train", start_from=live(tuned).name)
    with pytest.raises(InputError, match="has been forgotten"):
        run_steps(workspace, settings, names=["train"])


def test_the_machines_copies_go_with_the_last_model_that_holds_those_weights(
    frozen, tuned, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    workspace, settings = copy_of(tuned, tmp_path / "copy"), frozen[1]
    backbone = backbone_of(live(workspace), settings.backbone)
    copies = [fine_tuning_file(backbone), tuned_folder(backbone, "openvino")]
    for seed, is_kept in {1: True, 2: False}.items():  # at first it is the rollback target
        plain = changed(settings, "train", fine_tune="none", seed=seed)
        run_steps(workspace, plain, names=["train", "embed", "index"], train={"promote": True})
        with workspace.writing() as writer:
            collect_garbage_and_copies(writer)
        assert [copy.exists() for copy in copies] == [is_kept] * 2


def test_a_frozen_model_is_judged_against_the_fine_tuned_one_in_use(frozen, tuned, tmp_path):
    workspace = copy_of(tuned, tmp_path / "copy")
    run_steps(workspace, changed(frozen[1], "train", fine_tune="none", seed=1), names=["train"])
    assert workspace.snapshot().accepted == live(tuned).name != workspace.snapshot().trained


def test_a_model_that_starts_from_a_fine_tuned_one_keeps_its_backbone(frozen, tuned, tmp_path):
    workspace, earlier = copy_of(tuned, tmp_path / "copy"), live(tuned)
    plain = changed(frozen[1], "train", fine_tune="none", max_posts=6)
    run_steps(workspace, changed(plain, "train", start_from=earlier.name[:6]), names=["train"])
    unit = workspace.models[workspace.snapshot().trained]
    assert read_card(unit).backbone == read_card(earlier).backbone
    assert unit.read(FINE_TUNED) == earlier.read(FINE_TUNED)
    assert set(fitted_on(unit)) == set(fitted_on(earlier))
    assert run_steps(workspace, plain, names=["train_if_due"]).steps["train"].made == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"start_from": "zz"}, "is not one model's id"), ({"hidden_size": 9}, "hidden_size = 512")],
)
def test_a_model_that_cannot_be_started_from_is_refused(frozen, changes, message):
    workspace, settings, _ = frozen
    settings = changed(settings, "train", **{"start_from": live(workspace).name} | changes)
    with pytest.raises(InputError, match=message):
        run_steps(workspace, settings, names=["train"])


def test_a_network_that_starts_from_a_model_scores_as_it_does_even_in_training():
    settings = SETTINGS.model_copy(update={"epochs": 2, "dropout": 0})
    earlier, pairs = train(settings)[1].model, make_pairs(50, seed=3)
    untrained = Model.fit(pairs.texts, pairs.images)
    start = Candidate(0, untrained, measure(untrained, pairs))
    network = Learner(start, settings, CPU, earlier).network
    # A text borrows from the references, and those are not handed on.
    exported, earlier = (replace(one, corrections=False) for one in (network.export(), earlier))
    for items in (pairs.texts, pairs.images):
        np.testing.assert_allclose(
            exported.project(items).vectors, earlier.project(items).vectors, atol=1e-5
        )
    assert exported.fusion[:2] == pytest.approx(earlier.fusion[:2])
    in_training = network.embed_images(torch.tensor(pairs.images.vectors)).detach()
    np.testing.assert_allclose(in_training, earlier.project(pairs.images).vectors, atol=1e-4)
