import os

# Test processes share the cores, so a library's idle threads must sleep and not spin.
os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")

import pytest
from hypothesis import settings as hypothesis_settings

from corpus.loading import loading
from corpus.settings import load_settings
from corpus.workspace import Workspace
from tests import forked_spider, ocr_weights
from tests.parts import Site, make_tiny_backbone

LONGEST = {"test_cluster", "test_quick", "test_recrawl", "test_schedule", "test_whole_chain"}

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests import every library, whose objects each full collection would walk again."""
    with loading():
        return (yield)


def pytest_collection_modifyitems(items):
    """A long file that began last would leave the other processes idle."""
    items.sort(key=lambda item: item.path.stem not in LONGEST)


@pytest.fixture(autouse=True, scope="session")
def no_settings_of_the_developer(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("TUWEN_", "PREFECT_API")):
                patch.delenv(name)
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


@pytest.fixture(autouse=True, scope="session")
def quick_crawls():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("crawler.step.start_child", forked_spider.start_child)
        yield


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    return make_tiny_backbone(tmp_path_factory.mktemp("tiny-chinese-clip"))


@pytest.fixture(scope="session")
def ocr_folder():
    return ocr_weights.lay_out()


@pytest.fixture(scope="session")
def tiny_flags(tiny_backbone):
    return [
        f"backbone.name={tiny_backbone}",
        "backbone.engine=torch",
        "ocr.enabled=false",
        "beam.workers=1",
    ]


@pytest.fixture
def settings(tiny_flags):
    return load_settings(flags=tiny_flags)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(str(tmp_path / "workspace"))


@pytest.fixture
def site():
    with Site() as served:
        yield served


@pytest.fixture(scope="session")
def s3_bucket():
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        fsspec.filesystem("s3").mkdir("tuwen-tests")
        yield "s3://tuwen-tests"
    server.stop()


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    """A place for a workspace, of each kind."""
    if request.param == "folder":
        return str(tmp_path / "workspace")
    return f"{request.getfixturevalue('s3_bucket')}/{tmp_path.name}"
