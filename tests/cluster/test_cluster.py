"""One workspace is built on a real cluster, through every fault, and compared with a local one."""

import json
import os
import subprocess
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from distributed import Client, Security
from PIL import Image
from prefect.client.orchestration import SyncPrefectClient
from typer.testing import CliRunner

from corpus.errors import UnreadableError
from corpus.settings import load_settings
from corpus.workspace import Workspace
from flows.deployments import FLOWS
from infra.cluster import CPU_POOL, GPU_POOL, HOST, NO_WEED, WORKSPACE, Cluster, find_weed
from pipelines import sharding
from tests.cluster.hook import sitecustomize as hook
from tests.faults import checks
from tests.parts import (
    COLOURS,
    Site,
    command,
    picture,
    run_steps,
    tuwen_json,
    wait_until,
    write_table,
)
from tuwen.cli import app

pytestmark = pytest.mark.skipif(not find_weed(), reason=NO_WEED)

DEADLY = picture(99, hook.DEADLY_SIZE)
SEARCHES = [(find, query) for find in ("images", "posts") for query in ("学术报告会", "红")]
SETTINGS = """
sources = [{{name = "site", urls = ["{site}"], delay = 0}}, {{name = "table", path = "pairs.csv"}}]
backbone = {{name = "{backbone}", engine = "torch"}}
ocr.enabled = false
beam.workers = 1
train = {{min_posts = 10, batch_size = 12, learning_rate = 3e-3, patience = 30}}
"""
THRIFT = {
    "OMP_NUM_THREADS": "1",
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_WORKER_QUERY_SECONDS": "1",
}


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    return tmp_path_factory.mktemp("stage")


@pytest.fixture(scope="module")
def config(stage, tiny_backbone):
    (stage / "deadly.jpg").write_bytes(DEADLY)
    rows = [{"image": "deadly.jpg", "text": "图片", "split": "train"}]
    # Pictures of one colour, named by it, so that training has something to teach.
    for number, (name, colour) in product(range(5), COLOURS.items()):
        file = f"{name}{number}.png"
        Image.new("RGB", (40, 40), tuple(value + 2 * number for value in colour)).save(stage / file)
        url, split = f"https://example.edu/{file}", "train" if number else "val"
        rows.append({"image": file, "text": name * 8, "url": url, "split": split})
    write_table(stage / "pairs.csv", rows)
    with Site() as site:
        site.add_posts(range(10))
        (stage / "tuwen.toml").write_text(SETTINGS.format(site=site.url, backbone=tiny_backbone))
        yield stage / "tuwen.toml"


@pytest.fixture(scope="module")
def cluster(stage, config, tiny_backbone):
    variables = THRIFT | {
        "PYTHONPATH": os.pathsep.join(
            map(str, (Path(hook.__file__).parent, Path(__file__).parents[2]))
        ),
        "GUARD_LOG": str(stage / "strays"),
        hook.STAGE: str(stage),
        hook.DRIVERS_DISK: str(tiny_backbone),
    }
    with Cluster(stage / "cluster", variables) as cluster:
        cluster.start_store()
        cluster.start_dask()
        cluster.start_prefect(config=config)
        yield cluster


@pytest.fixture(scope="module")
def prefect(cluster):
    url, login = (cluster.environment[f"PREFECT_API_{name}"] for name in ("URL", "AUTH_STRING"))
    with SyncPrefectClient(url, auth_string=login, httpx_settings={"trust_env": False}) as client:
        yield client


@pytest.fixture(scope="module")
def built(cluster, prefect, stage, config):
    def held_worker(step, is_driving):
        """The name of one that is in the middle of a task."""
        wait_until(lambda: list(stage.glob(f"{step}.dask-*")) or not is_driving(), 300, pause=0.5)
        assert is_driving(), f"the run ended before its {step} step"
        return next(stage.glob(f"{step}.dask-*")).suffix[1:]

    for step in ("shard", "encode"):
        (stage / f"{step}.gate").touch()

    # The first run is a deployment's, and its machine fails while the shards are written.
    deployment = prefect.read_deployment_by_name(f"tuwen-run/{CPU_POOL}")
    run = prefect.create_flow_run_from_deployment(deployment.id)
    held_worker("shard", lambda: not prefect.read_flow_run(run.id).state.is_final())
    cluster.processes[CPU_POOL].kill()
    (stage / "shard.gate").unlink()

    # The second meets the deadly image, and then loses a worker and the store while it encodes.
    arguments = command("run", "-w", WORKSPACE, "-c", config, "--json")
    environment = os.environ | cluster.variables | cluster.environment
    with (stage / "run.json").open("w") as output:
        driver = subprocess.Popen(arguments, env=environment, stdout=output)
    try:
        cluster.processes[held_worker("encode", lambda: driver.poll() is None)].kill()
        cluster.processes["store"].kill()
        (stage / "encode.gate").unlink()
        cluster.processes["store"].restart()
        local = built_locally(stage / "local", config)
        assert driver.wait() == 0
    finally:
        driver.kill()

    def ask(*arguments):
        return tuwen_json(*arguments, "-w", WORKSPACE, env=cluster.environment)

    url = cluster.start_search(config)
    token = {"Authorization": f"Bearer {cluster.secrets['SEARCH_TOKEN']}"}
    with httpx.Client(base_url=url, headers=token, trust_env=False, timeout=60) as service:

        def search(find, query):
            answer = service.get("api/search", params={"q": query, "find": find, "k": checks.HITS})
            return answer.raise_for_status().json()["hits"]

        remote = contents(ask, search)
    steps = json.loads((stage / "run.json").read_bytes())["steps"]
    return SimpleNamespace(rerun=remote, reference=local, steps=steps, ask=ask)


def built_locally(folder, config):
    """With no fault. Here the deadly image is merely unreadable."""
    to_shard_size = sharding.to_shard_size

    def unless_deadly(data, settings):
        if data == DEADLY:
            raise UnreadableError("it is deadly")
        return to_shard_size(data, settings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharding, "to_shard_size", unless_deadly)
        run_steps(Workspace(str(folder)), load_settings(config))

    def ask(*arguments):
        line = [*arguments, "-w", folder, "-c", config, "--json"]
        return json.loads(CliRunner().invoke(app, list(map(str, line))).stdout)

    def search(find, query):
        return ask("search", query, "--find", find, "-k", checks.HITS)["results"][0]["hits"]

    return contents(ask, search)


def contents(ask, search):
    return SimpleNamespace(
        posts=ask("export", "posts")["posts"],
        status=ask("status"),
        hits={asked: search(*asked) for asked in SEARCHES},
    )


def test_prefect_yaml_deploys_every_flow_to_its_pool(prefect):
    deployed = {d.entrypoint: d.work_pool_name for d in prefect.read_deployments()}
    expected = {f"flows.main.{flow.fn.__name__}": CPU_POOL for flow in FLOWS}
    assert deployed == expected | {"flows.pool.fit": GPU_POOL}


def test_the_records_and_hits_are_those_of_a_local_run(built):
    assert len(built.reference.posts) == 41
    assert all(len(hits) == checks.HITS for hits in built.reference.hits.values())
    assert not [*checks.records(built), *checks.status(built), *checks.hits(built)]
    built.ask("verify")


def test_what_the_killed_driver_had_committed_is_not_made_again(built):
    assert built.steps["crawl"]["made"] == built.steps["import"]["made"] == 0


def test_the_image_that_crashes_its_worker_is_set_aside(built):
    (record,) = built.rerun.status["set_aside"]
    assert "deadly.jpg: it crashes the worker" in record["reason"]


def test_the_model_is_fitted_by_the_gpu_pool(built, prefect):
    runs = [run for run in prefect.read_flow_runs() if run.work_pool_name == GPU_POOL]
    assert [run.state_name for run in runs] == ["Completed"]
    assert "training raised mean recall" in built.rerun.status["model_summary"]


def test_nothing_listens_or_calls_beyond_loopback(built, cluster, stage):
    running = [process for process in cluster.processes.values() if process.is_running]
    addresses = {
        connection.laddr.ip
        for process in running
        for member in process.family
        for connection in member.net_connections()
    }
    assert addresses == {HOST}
    assert not (stage / "strays").exists()


def test_nothing_is_served_without_the_secrets(built, cluster):
    flags = dict(flag.split("=") for flag in cluster.processes["store"].command if "=" in flag)
    closed = {
        f"{cluster.environment['AWS_ENDPOINT_URL']}/tuwen/workspace/format.json": 403,
        f"http://{HOST}:{flags['-filer.port']}/buckets/tuwen/workspace/format.json": 401,
        f"{cluster.environment['PREFECT_API_URL']}/admin/version": 401,
    }
    assert {url: httpx.get(url, trust_env=False).status_code for url in closed} == closed
    with pytest.raises(OSError):
        Client(
            cluster.environment["TUWEN_BEAM__SCHEDULER"], security=Security.temporary(), timeout=1
        )
