import os
import signal
import subprocess
import sys
import threading

import httpx
import psutil
import pytest

from tests.parts import (
    Site,
    captioned,
    command,
    free_port,
    picture,
    stored_posts,
    tuwen,
    tuwen_json,
    wait_until,
    write_table,
)


@pytest.fixture
def prefect_api(tmp_path):
    port = free_port()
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
    server = subprocess.Popen(
        start, env=os.environ | {"PREFECT_HOME": str(tmp_path)}, stdout=subprocess.DEVNULL
    )

    def is_up():
        try:
            return httpx.get(f"http://127.0.0.1:{port}/api/health").is_success
        except httpx.TransportError:
            return False

    try:
        wait_until(is_up)
        yield f"http://127.0.0.1:{port}/api"
    finally:
        server.terminate()
        server.wait()


def test_each_step_is_a_flow_on_the_users_server(prefect_api, workspace, tiny_flags, tmp_path):
    options = {"flags": tiny_flags, "env": {"PREFECT_API_URL": prefect_api}}
    table = write_table(tmp_path / "t.csv", captioned(range(3)))
    names = ["import", "prepare", "train", "embed", "index"]
    for name in names:
        targets = [table] if name == "import" else []
        steps = tuwen_json(name, *targets, "-w", workspace.location, **options)["steps"]
        assert list(steps) == [name]
        assert steps[name]["made"] > 0
    tuwen("crawl", f"http://127.0.0.1:{free_port()}", "-w", workspace.location, code=1, **options)

    def ask(kind):
        return httpx.post(f"{prefect_api}/{kind}/filter").json()

    flows = {flow["id"]: flow["name"] for flow in ask("flows")}
    states = {flows[run["flow_id"]]: run["state_type"] for run in ask("flow_runs")}
    assert states == {f"tuwen-{name}": "COMPLETED" for name in names} | {"tuwen-crawl": "FAILED"}
    wait_until(lambda: {run["name"].split("-")[0] for run in ask("task_runs")} == {*names, "crawl"})


def test_a_proxy_is_not_asked_for_loopback(workspace, site):
    site.add_posts([1])
    with Site() as proxy:
        env = {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        assert tuwen_json("crawl", site.url, "-w", workspace.location, env=env)["steps"]["crawl"][
            "made"
        ]
    assert proxy.requests == []


def test_a_server_that_is_down_is_named(workspace):
    env = {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api"}
    assert (
        "unset PREFECT_API_URL"
        in tuwen("prepare", "-w", workspace.location, code=1, env=env).stderr
    )


@pytest.mark.parametrize("moment", ["crawl", "encode"])
def test_a_killed_run_leaves_no_process_and_the_next_one_finishes(
    workspace, site, tiny_flags, moment
):
    site.add_posts(range(40))
    released = threading.Event()
    site.pages["/39.jpg"] = lambda: (moment != "crawl" or released.wait(120)) and picture(39)
    arguments, flags = ("run", site.url, "-w", workspace.location), [*tiny_flags, "beam.workers=2"]
    with subprocess.Popen(command(*arguments, flags=flags), stderr=subprocess.DEVNULL) as run:
        wait_until(
            lambda: (
                "/39.jpg" in site.paths if moment == "crawl" else workspace.store.list("features")
            )
        )
        children = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    assert children
    wait_until(lambda: not any(map(is_running, children)), 30)
    released.set()

    steps = tuwen_json(*arguments, flags=tiny_flags)["steps"]
    assert steps["prepare"]["made"] == (1 if moment == "crawl" else 0)
    assert len(stored_posts(workspace)) == 40
    assert tuwen_json("status", "-w", workspace.location)["indexed_images"] == 40


def test_ctrl_c_stops_a_run_in_one_line(workspace, tiny_flags, tmp_path):
    table = write_table(tmp_path / "t.csv", captioned(range(40)))
    run = subprocess.Popen(
        command("run", table, "-w", workspace.location, flags=[*tiny_flags, "beam.workers=2"]),
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: len(psutil.Process(run.pid).children()) >= 3)
    os.killpg(run.pid, signal.SIGINT)
    _, said = run.communicate()
    assert run.returncode == 130
    assert said.splitlines()[-1].startswith("interrupted")
    assert "Traceback" not in said


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
