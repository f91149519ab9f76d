import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from corpus.errors import DamagedError, ModelUnavailableError
from corpus.garbage import collect_garbage
from corpus.settings import BackboneSettings, OcrSettings
from corpus.units import Units
from modeling.fine_tuned import FineTuned
from modeling.parcels import receive, send
from modeling.weights import (
    backbone_folder,
    files_of,
    find_backbone,
    find_ocr_weights,
    fine_tuning_file,
    received_folder,
)
from tests.parts import captioned, changed, run_steps, searchable, write_table


@pytest.fixture
def move_to(monkeypatch, tmp_path):
    """Another machine is another cache."""
    monkeypatch.setattr("modeling.parcels.PART_BYTES", 10_000)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "driver"))
    return lambda machine: monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / machine))


@pytest.fixture
def folder(tiny_backbone, tmp_path):
    return shutil.copytree(tiny_backbone, tmp_path / "backbone")


def contents(files):
    return {name: file.read_bytes() for name, file in files.items()}


def test_a_fine_tuned_backbone_arrives_whole_where_its_folder_is_not(workspace, folder, move_to):
    tuned = FineTuned(safetensors.numpy.save({"w": np.arange(9000.0)}))
    backbone = tuned.applied_to(find_backbone(BackboneSettings(name=str(folder))))
    sent = contents(files_of(backbone))
    send(workspace.store, backbone)
    receive(workspace.store, backbone)
    assert backbone_folder(backbone) == folder
    shutil.rmtree(folder)
    move_to("worker")
    with pytest.raises(ModelUnavailableError):
        backbone_folder(backbone)
    receive(workspace.store, backbone)
    assert contents(files_of(backbone)) == sent
    assert fine_tuning_file(backbone).read_bytes() == tuned.weights


def test_ocr_weights_arrive_whole(workspace, ocr_folder, move_to, monkeypatch):
    monkeypatch.setattr("modeling.parcels.PART_BYTES", 4 << 20)
    weights = find_ocr_weights(OcrSettings(model_dir=ocr_folder))
    send(workspace.store, weights)
    receive(workspace.store, weights)
    assert weights.here.det.parent == received_folder(weights)
    assert contents(files_of(weights.here)) == contents(files_of(weights))


def test_damaged_weights_are_never_kept(workspace, folder, move_to):
    backbone = find_backbone(BackboneSettings(name=str(folder)))
    send(workspace.store, backbone)
    shutil.rmtree(folder)
    next(Path(workspace.location).glob("weights/*/*.3")).write_bytes(b"wrong")
    with pytest.raises(DamagedError):
        receive(workspace.store, backbone)
    assert not received_folder(backbone).exists()


def test_the_live_models_weights_outlast_gc_and_serve_searches(
    workspace, settings, folder, move_to, tmp_path
):
    settings = changed(settings, "backbone", name=str(folder))
    backbone = find_backbone(settings.backbone)
    run_steps(workspace, settings, [write_table(tmp_path / "a.csv", captioned(range(3)))])
    send(workspace.store, backbone)
    with workspace.writing() as writer:
        Units(workspace.store, "weights").commit("unused", {})
        collect_garbage(writer, spare_unfinished=False)
    assert Units(workspace.store, "weights").committed() == {backbone.identity}
    shutil.rmtree(folder)
    move_to("server")
    assert len(searchable(workspace, settings)) == 3
