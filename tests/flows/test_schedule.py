"""Against a real Prefect server on loopback."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import httpx
import psutil
import pytest
from prefect import get_client, states
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate, WorkPoolUpdate
from prefect.settings import PREFECT_API_URL, temporary_settings

from corpus.claims import Holding
from corpus.workspace import Workspace
from flows import pool
from tests.flows.test_pool import order_of
from tests.parts import (
    Site,
    command,
    free_port,
    is_running,
    run_steps,
    tuwen,
    wait_until,
    write_table,
)
from tuwen.status import read_status

HOUR = (datetime.now(ZoneInfo("Asia/Shanghai")).hour + 12) % 24  # not while the tests run


@pytest.fixture(scope="module")
def prefect(tmp_path_factory):
    port = free_port()
    api = f"http://127.0.0.1:{port}/api"
    folder = tmp_path_factory.mktemp("server")
    home = {"PREFECT_HOME": str(folder), "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false"}
    start = [
        sys.executable,
        "-m",
        "prefect",
        "server",
        "start",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--no-ui",
    ]
    quick = {"PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1"}

    def is_up():
        try:
            return httpx.get(f"{api}/health").is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(
        start, env=os.environ | home | quick, stdout=subprocess.DEVNULL
    ) as server:
        try:
            wait_until(is_up)
            # Prefect's own client asks again when the server's SQLite is locked, and answers 503.
            with SyncPrefectClient(api) as client:
                yield SimpleNamespace(
                    env={"PREFECT_API_URL": api, "PREFECT_RUNNER_POLL_FREQUENCY": "1"},
                    client=client,
                    ask=lambda kind, **filters: client.request(
                        "POST", f"/{kind}/filter", json=filters
                    ).json(),
                )
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def served(prefect, tmp_path_factory, tiny_flags):
    folder = tmp_path_factory.mktemp("served")
    with Site() as site:
        site.add_posts(range(3))
        site.pages["/2.jpg"] = b"<b>|no picture"
        (folder / "tuwen.toml").write_text(
            f'[[sources]]\nname = "<b>news|"\nurls = ["{site.url}"]\n'
        )
        arguments = (
            "schedule",
            "--cron",
            f"30 {HOUR} * * *",
            "--timezone",
            "Asia/Shanghai",
            "-w",
            "campus",
        )
        with subprocess.Popen(
            command(*arguments, flags=[*tiny_flags, "schedule.retry_delay=0"]),
            cwd=folder,
            env=os.environ | prefect.env,
            stdout=subprocess.DEVNULL,
        ) as process:
            try:
                wait_until(lambda: len(prefect.ask("deployments")) == 8)
                yield SimpleNamespace(
                    site=site, process=process, workspace=Workspace(str(folder / "campus"))
                )
            finally:
                process.kill()


def trigger(prefect, flow, **parameters):
    """As `prefect deployment run` does."""
    deployment = prefect.client.read_deployment_by_name(f"tuwen-{flow}/campus").id
    return str(prefect.client.create_flow_run_from_deployment(deployment, parameters=parameters).id)


def finished(prefect, run_id):
    """Its state, and its report."""

    def state():
        return prefect.ask("flow_runs", flow_runs={"id": {"any_": [run_id]}})[0]["state_type"]

    wait_until(lambda: state() in ("COMPLETED", "FAILED", "CRASHED"), 240, pause=0.5)
    (artifact,) = prefect.ask(
        "artifacts", artifacts={"flow_run_id": {"any_": [run_id]}, "type": {"any_": ["markdown"]}}
    )
    return state(), artifact["data"]


def test_only_the_whole_run_is_on_the_cron_and_parameters_are_typed(prefect, served):
    flows = {flow["id"]: flow["name"] for flow in prefect.ask("flows")}
    deployments = {flows[item["flow_id"]]: item for item in prefect.ask("deployments")}
    assert [name for name, item in deployments.items() if item["schedules"]] == ["tuwen-run"]
    assert '"format": "date"' in json.dumps(
        deployments["tuwen-backfill"]["parameter_openapi_schema"]["properties"]["since"]
    )
    wait_until(lambda: prefect.ask("flow_runs"), pause=0.5)
    start = min(
        datetime.fromisoformat(run["expected_start_time"]) for run in prefect.ask("flow_runs")
    )
    assert f"{start.astimezone(ZoneInfo('Asia/Shanghai')):%H:%M}" == f"{HOUR:02}:30"
    assert (
        deployments["tuwen-train"]["parameters"]["setup"]["workspace"] == served.workspace.location
    )


def test_a_triggered_run_and_backfill_report_what_they_did(prefect, served, settings, tmp_path):
    state, report = finished(prefect, trigger(prefect, "run"))
    assert state == "COMPLETED"
    assert "3 posts and 2 images are searchable" in report
    assert re.search(r"\| prepare \| 1 \| 0 \| 3 \| 0 \| [\d.]+ \|", report)
    assert "2.jpg: not an image" in report
    assert "<b>" not in report

    rows = [{"title": str(year), "published": f"{year}-01-01"} for year in (2019, 2021)]
    run_steps(served.workspace, settings, [write_table(tmp_path / "t.csv", rows)], ["import_"])
    state, report = finished(prefect, trigger(prefect, "backfill", since="2020-01-01"))
    assert (state, "4 posts and 2 images" in report) == ("COMPLETED", True)
    assert read_status(served.workspace, settings).steps["prepare"].to_do == 1


def test_a_failed_step_is_retried_and_a_run_ends_with_its_scheduler(prefect, served):
    def kill_the_spider():
        for child in psutil.Process(served.process.pid).children(recursive=True):
            if is_running(child) and "crawler.spider" in child.cmdline():
                child.kill()
        served.site.list_on_home("/post/0")
        return served.site.pages["/"]

    served.site.add_posts([])
    served.site.pages["/"] = kill_the_spider
    run_id = trigger(prefect, "crawl")
    assert finished(prefect, run_id)[0] == "COMPLETED"
    wait_until(
        lambda: (
            [
                task["run_count"]
                for task in prefect.ask("task_runs", flow_runs={"id": {"any_": [run_id]}})
            ]
            == [2]
        ),
        pause=0.5,
    )

    children = []

    def kill_the_scheduler():
        children.extend(psutil.Process(served.process.pid).children(recursive=True))
        served.process.kill()
        wait_until(lambda: not any(map(is_running, children)))
        return ""

    served.site.pages["/"] = kill_the_scheduler
    trigger(prefect, "crawl")
    wait_until(lambda: children)
    wait_until(lambda: not any(map(is_running, children)), 20)


def test_a_failed_source_fails_the_run_whatever_its_name_and_the_size_of_the_targets(
    prefect, workspace
):
    missing = os.fsdecode("没有".encode("gbk")) + "/x" * 500
    tuwen("import", *[missing] * 600, "-w", workspace.location, code=2, env=prefect.env)
    (run,) = [
        run
        for run in prefect.ask("flow_runs")
        if run["parameters"]["setup"]["workspace"] == workspace.location
    ]
    state, report = finished(prefect, run["id"])
    assert (state, "does not exist" in report) == ("FAILED", True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cron", "nightly"], "not a cron line"),
        (["--timezone", "Beijing"], "not a time zone"),
        ([], "prefect server start"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(options, cause):
    assert cause in tuwen("schedule", *options, code=2, here=True).stderr


@pytest.fixture(scope="module")
def client(prefect):
    with (
        temporary_settings({PREFECT_API_URL: prefect.env["PREFECT_API_URL"]}),
        get_client(sync_client=True) as client,
    ):
        yield client


@pytest.fixture
def ordering(client, workspace, monkeypatch, request):
    """Gives the flow run of an order, in a pool whose worker the test plays, and the wait for it."""
    monkeypatch.setattr(pool, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(pool, "SECONDS", 0.1)
    name = client.create_work_pool(WorkPoolCreate(name=request.node.name, type="process")).name
    deployment = pool.deployment_in(name)

    def runs():
        return [run for run in client.read_flow_runs() if run.deployment_id == deployment]

    @contextmanager
    def ordered(has_worker=True, **train):
        if has_worker:
            client.send_worker_heartbeat(name, "worker", heartbeat_interval_seconds=600)
        order = order_of("writer", work_pool=name, pool_wait=0, **train)
        with ThreadPoolExecutor(1) as threads:
            arguments = (order, deployment, workspace.store)
            waiting = threads.submit(copy_context().run, pool.have_carried_out, *arguments)
            wait_until(lambda: runs() or (waiting.done() and waiting.result()))
            yield runs()[0], waiting
        assert not workspace.store.list(pool.FITTERS)

    return ordered


def test_an_order_over_prefects_size_limit_waits_for_a_worker(ordering):
    synonyms = [(f"词{n}", f"字{n}") for n in range(25_000)]
    with ordering(has_worker=False, synonyms=synonyms) as (_, waiting):
        assert "no worker came" in waiting.result().message


@pytest.mark.parametrize("paused", ["pool", "queue"])
def test_a_paused_pool_is_waited_for_no_longer_than_an_empty_one(ordering, client, paused):
    with ordering() as (run, waiting):
        if paused == "pool":
            client.update_work_pool(run.work_pool_name, WorkPoolUpdate(is_paused=True))
        else:
            client.request("PATCH", f"/work_queues/{run.work_queue_id}", json={"is_paused": True})
        assert "no worker came" in waiting.result().message


@pytest.mark.parametrize(
    ("state", "cause"),
    [("Pending", "did not start"), ("Running", "died"), ("Cancelling", "died"), (None, "deleted")],
)
def test_a_run_that_its_worker_has_dropped_is_not_waited_for(ordering, client, state, cause):
    with ordering() as (run, waiting):
        if state == "Cancelling":  # Prefect ends at once a run that has not begun
            client.set_flow_run_state(run.id, states.Running(), force=True)
        if state:
            client.set_flow_run_state(run.id, getattr(states, state)(), force=True)
        else:
            client.delete_flow_run(run.id)
        assert cause in waiting.result().message


def test_a_training_outlasts_outages_of_the_store_and_of_prefect(
    ordering, client, workspace, monkeypatch
):
    looks, refusals = [], []
    walk, read = workspace.store.walk, type(client).read_flow_run
    with ordering() as (run, waiting):
        holding = Holding(workspace.store, f"{pool.FITTERS}/{run.parameters['order']}")

        def back_before_the_fitter(folder):
            looks.append(folder)
            if len(looks) == 2:
                time.sleep(3 * pool.SECONDS)
            elif len(looks) == 3:
                holding.__enter__()
            return walk(folder)

        def refusing_for_a_while(own, run_id):
            if len(looks) >= 3 and len(refusals) < 5:
                refusals.append(run_id)
                raise httpx.ConnectError("refused")
            return read(own, run_id)

        monkeypatch.setattr(workspace.store, "walk", back_before_the_fitter)
        monkeypatch.setattr(type(client), "read_flow_run", refusing_for_a_while)
        client.set_flow_run_state(run.id, states.Running(), force=True)
        wait_until(lambda: len(refusals) == 5 or waiting.done())
        client.set_flow_run_state(run.id, states.Completed(), force=not waiting.done())
        assert waiting.result().is_completed()
        holding.__exit__()
