import os
import signal
import subprocess
import threading

import psutil
import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings

from corpus.errors import TuwenError
from corpus.lease import LEASES
from corpus.settings import load_settings
from corpus.workspace import Workspace
from flows import main
from flows.server import reporting
from flows.setup import Setup
from tests.parts import (
    captioned,
    command,
    free_port,
    is_running,
    picture,
    run_steps,
    stored_posts,
    tuwen,
    wait_until,
    write_table,
)
from tuwen.status import read_status


@pytest.mark.parametrize(
    ("answer", "advice"), [(None, "does not answer"), (401, "check PREFECT_API_AUTH_STRING")]
)
def test_a_server_that_is_down_or_refuses_us_is_named(site, answer, advice):
    site.pages = {"/api/health": b"true", "/api/hello": (answer, {}, b"{}")}
    url = f"http://127.0.0.1:{site.port if answer else free_port()}/api"
    named = pytest.raises(TuwenError, match=f"{advice}.*unset PREFECT_API_URL")
    with temporary_settings({PREFECT_API_URL: url}), named, reporting():
        pass


def test_a_flow_needs_no_server_and_still_converts_its_parameters(workspace, tmp_path):
    table = write_table(tmp_path / "t.csv", captioned(range(2)))
    outcome = main.import_({"workspace": workspace.location}, targets=(str(table),))
    assert outcome.steps["import"].posts == len(stored_posts(workspace)) == 2
    assert not any(
        "uvicorn" in one.cmdline() for one in filter(is_running, psutil.Process().children())
    )


def test_a_work_pool_without_a_server_is_refused_before_any_work(workspace, tiny_flags, site):
    flags = [*tiny_flags, "train.work_pool=gpu"]
    done = tuwen("run", site.url, "-w", workspace.location, flags=flags, code=2, here=True)
    assert "train.work_pool needs a Prefect server" in done.stderr
    assert site.paths == []


def test_a_terminated_command_gives_up_its_lease(workspace, site):
    asked, released = threading.Event(), threading.Event()
    site.pages["/"] = lambda: asked.set() or (released.wait(120) and "")
    with subprocess.Popen(command("crawl", site.url, "-w", workspace.location)) as crawl:
        assert asked.wait(120)
        assert workspace.store.list(LEASES)
        crawl.terminate()
    released.set()
    assert (crawl.returncode, workspace.store.list(LEASES)) == (-signal.SIGTERM, [])


def test_an_error_that_names_a_gbk_path_can_be_sent_to_prefect(tmp_path):
    with pytest.raises(TuwenError) as caught:
        Workspace(str(tmp_path / os.fsdecode("表".encode("gbk")))).snapshot()
    assert rb"\udcb1\udced is not a workspace" in str(caught.value).encode()


@pytest.mark.parametrize("moment", ["crawl", "encode"])
def test_a_killed_run_leaves_no_process_and_the_next_one_finishes(
    workspace, site, settings, tiny_flags, moment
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

    steps = run_steps(workspace, settings, [site.url]).steps
    assert steps["prepare"].made == (1 if moment == "crawl" else 0)
    assert len(stored_posts(workspace)) == 40
    assert read_status(workspace, settings).indexed_images == 40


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


def test_a_deployment_without_a_settings_file_runs_on_the_defaults():
    assert Setup.model_validate({"config": ""}).settings() == load_settings()
