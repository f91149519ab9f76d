from types import SimpleNamespace

import pytest

from corpus.settings import load_settings
from corpus.workspace import Workspace
from tests.parts import copy_of
from tests.service.parts import build, serving


@pytest.fixture(scope="session")
def built(tmp_path_factory, tiny_flags, ocr_folder):
    flags = [*tiny_flags, "ocr.enabled=true", f"ocr.model_dir={ocr_folder}", "train.epochs=0"]
    workspace = Workspace(str(tmp_path_factory.mktemp("served") / "workspace"))
    build(workspace, settings := load_settings(flags=flags))
    return SimpleNamespace(workspace=workspace, settings=settings, flags=flags)


@pytest.fixture(scope="session")
def server(built):
    with serving(built.workspace, built.settings) as running:
        yield running


@pytest.fixture
def workspace(built, tmp_path):
    """A copy, to be changed."""
    return copy_of(built.workspace, tmp_path / "workspace")


@pytest.fixture
def settings(built):
    return built.settings
