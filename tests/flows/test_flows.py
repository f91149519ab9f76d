import os
import signal
import subprocess
import threading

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
