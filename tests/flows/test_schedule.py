"""Against a real Prefect server on loopback."""

import json
import os
import re
import subprocess
import sys
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import httpx
import psutil
import pytest

from corpus.workspace import Workspace
from tests.flows.test_flows import is_running
from tests.parts import Site, command, free_port, tuwen, tuwen_json, wait_until, write_table

HOUR = (datetime.now(ZoneInfo("Asia/Shanghai")).hour + 12) % 24  # not while the tests run


@pytest.fixture(scope="module")
def prefect(tmp_path_factory):
    port = free_port()
    api = f"http://127.0.0.1:{port}/api"
    home = {"PREFECT_HOME": str(tmp_path_factory.mktemp("server"))}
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
            yield SimpleNamespace(
                env={"PREFECT_API_URL": api, "PREFECT_RUNNER_POLL_FREQUENCY": "1"},
                ask=lambda kind, **filters: httpx.post(
                    f"{api}/{kind}/filter", json=filters, timeout=60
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


def trigger(prefect, flow, *options):
    start = [sys.executable, "-m", "prefect", "deployment", "run", f"tuwen-{flow}/campus", *options]
    said = subprocess.run(
        start, env=os.environ | prefect.env, capture_output=True, text=True, check=True
    )
    return re.search(r"UUID: (\S+)", said.stdout)[1]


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


def test_a_triggered_run_and_backfill_report_what_they_did(prefect, served, tiny_flags, tmp_path):
    state, report = finished(prefect, trigger(prefect, "run"))
    assert state == "COMPLETED"
    assert "3 posts and 2 images are searchable" in report
    assert re.search(r"\| prepare \| 1 \| 0 \| 3 \| 0 \| [\d.]+ \|", report)
    assert "2.jpg: not an image" in report
    assert "<b>" not in report

    rows = [{"title": str(year), "published": f"{year}-01-01"} for year in (2019, 2021)]
    options = {"flags": tiny_flags, "env": prefect.env}
    tuwen(
        "import", write_table(tmp_path / "t.csv", rows), "-w", served.workspace.location, **options
    )
    state, report = finished(prefect, trigger(prefect, "backfill", "--param", "since=2020-01-01"))
    assert (state, "4 posts and 2 images" in report) == ("COMPLETED", True)
    assert tuwen_json("status", "-w", served.workspace.location)["steps"]["prepare"]["to_do"] == 1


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


def test_a_run_with_a_failed_source_shows_as_failed(prefect, workspace):
    tuwen(
        "crawl",
        f"http://127.0.0.1:{free_port()}",
        "-w",
        workspace.location,
        code=1,
        env=prefect.env,
    )
    (run,) = [
        run
        for run in prefect.ask("flow_runs")
        if run["parameters"]["setup"]["workspace"] == workspace.location
    ]
    state, report = finished(prefect, run["id"])
    assert (state, "does not answer" in report) == ("FAILED", True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cron", "nightly"], "not a cron line"),
        (["--timezone", "Beijing"], "not a time zone"),
        ([], "prefect server start"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(options, cause):
    assert cause in tuwen("schedule", *options, code=2).stderr
