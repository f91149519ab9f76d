import json
import os
import re
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from corpus.machine import scratch_folder
from corpus.settings import Settings, Source
from tests.parts import (
    Site,
    captioned,
    changed,
    command,
    free_port,
    run_steps,
    tuwen,
    tuwen_json,
    write_table,
)
from tuwen.status import read_status


def test_of_forty_sources_the_sound_ones_go_live_and_status_names_the_rest(
    workspace, tiny_flags, tmp_path
):
    with ExitStack() as stack:
        sites = [stack.enter_context(Site()) for _ in range(37)]
        for number, site in enumerate(sites[:35]):
            site.add_posts([number])
        sites[35].pages["/"] = (500, {}, b"")
        sites[36].pages["/"] = "<p>请先登录</p>"
        urls = [site.url for site in sites] + [f"http://127.0.0.1:{free_port()}"]
        places = [f'urls = ["{url}"]' for url in urls] + ['path = "gone.csv"', 'path = "t.csv"']
        write_table(tmp_path / "t.csv", captioned([99]))
        config = tmp_path / "tuwen.toml"
        config.write_text(
            "".join(f'[[sources]]\nname = "s{n}"\n{place}\n' for n, place in enumerate(places))
        )
        options = ("-c", config, "-w", workspace.location)
        proxy = stack.enter_context(Site())
        env = {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        done = tuwen("run", *options, "--json", flags=tiny_flags, code=3, env=env)
    assert proxy.requests == [], "a proxy cannot reach loopback"
    assert "source s37 failed" in done.stderr
    assert json.loads(done.stdout)["steps"]["crawl"]["posts"] == 35
    status = tuwen_json("status", "--check", *options, code=1)
    assert {status[key] for key in ("posts", "images", "indexed_posts", "indexed_images")} == {36}
    assert {item["name"] for item in status["sources"] if item["problems"]} == {
        "s35",
        "s36",
        "s37",
        "s38",
    }
    first = status["sources"][0]
    assert (first["yield"], first["newest_post"], first["last_success"]) == (
        1,
        "2026-03-14",
        first["last_run"],
    )
    assert re.search("s37: .*does not answer", tuwen("status", *options, here=True).stdout)


def test_a_watched_source_goes_stale_and_a_one_off_import_does_not(
    workspace, settings, site, tmp_path
):
    site.add_posts([1])
    run_steps(
        workspace,
        settings,
        [site.url, write_table(tmp_path / "t.csv", captioned([2]))],
        ["crawl", "import_"],
    )
    tuwen("status", "--check", "-w", workspace.location, here=True)
    (problem,) = read_status(workspace, changed(Settings(), "status", max_age=0)).problems
    assert problem.startswith(f"source {site.url.removeprefix('http://')}: it is stale")
    patient = Source(name=site.url.removeprefix("http://"), urls=[site.url], max_age="1d")
    assert not read_status(
        workspace, changed(Settings(sources=[patient]), "status", max_age=0)
    ).problems


def test_a_table_that_shrinks_to_under_half_has_collapsed(workspace, settings, tmp_path):
    for count, problems in ((10, 0), (6, 0), (3, 1)):
        run_steps(
            workspace,
            settings,
            [write_table(tmp_path / "t.csv", captioned(range(count)))],
            ["import_"],
        )
        assert len(read_status(workspace, settings).problems) == problems


def test_status_tells_what_is_done_and_what_is_stale(workspace, settings, tmp_path):
    run_steps(workspace, settings, [write_table(tmp_path / "a.csv", captioned([1]))])
    assert not any(step.to_do for step in read_status(workspace, settings).steps.values())
    run_steps(workspace, settings, [write_table(tmp_path / "b.csv", captioned([2]))], ["import_"])
    status = read_status(workspace, changed(settings, "train", seed=5))
    assert {name: step.to_do for name, step in status.steps.items()} == {
        "prepare": 1,
        "train": 0,
        "embed": 1,
        "index": 1,
    }
    assert [batch.is_prepared for batch in status.batches] == [True, False]
    assert status.stale == ["train.seed changed from 0 to 5"]


def test_a_second_writer_is_refused_or_waits_its_turn(workspace):
    with workspace.writing():
        assert "being written by" in tuwen("gc", "-w", workspace.location, code=1, here=True).stderr
        second = subprocess.Popen(
            command("gc", "-w", workspace.location, "--wait", "2m"),
            stderr=subprocess.PIPE,
            text=True,
        )
        assert second.stderr.readline().startswith(f"waiting for process {os.getpid()}")
        assert second.poll() is None
    second.communicate()
    assert second.returncode == 0


def test_an_operators_day(workspace, settings, tiny_flags, tmp_path):
    table = write_table(tmp_path / "t.csv", captioned(range(4)))
    for seed in (1, 0):
        run_steps(workspace, changed(settings, "train", seed=seed), [table])

    def say(*arguments, code=0):
        options = {"flags": tiny_flags, "code": code, "here": True}
        return tuwen(*arguments, "-w", workspace.location, **options).stdout

    assert "train.seed changed from 0 to 2" in say("run", "--dry-run", "--set", "train.seed=2")
    say("forget", "--source", "nwes", code=2)
    assert "would forget 1 post(s)" in say("forget", "--phrase", "PICTURE2", "--dry-run")
    takedown = json.loads(say("forget", "--url", tmp_path / "2.jpg", "--note", "工单 7", "--json"))
    assert (takedown["is_erased"], len(takedown["posts"])) == (True, 1)
    assert "3 posts and 3 images; 3 and 3 are searchable" in say("rollback")
    assert "erased (工单 7)" in say("status")
    assert "3 samples of 3 posts" in say("export", "shards", "--to", tmp_path / "out")
    assert "would delete" in say("gc", "--dry-run")
    assert "is lifted" in say("forget", "--lift", takedown["takedown"])
    assert "0 damaged" in say("verify")
    next(Path(workspace.location).glob("shards/*/*.tar")).unlink()
    assert ".tar is missing" in say("verify", code=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["forget"], "say what to forget"),
        (["forget", "--phrase", " 的"], "nearly everything"),
        (["forget", "--image", "nowhere.jpg"], "give a file or a SHA-256"),
        (["crawl", "http://127.0.0.1:1", "--budget", "soon", "--dry-run"], "not a duration"),
        (
            ["backfill", "--since", "2025-01-01", "--until", "2024-01-01", "--dry-run"],
            "is later than",
        ),
    ],
)
def test_bad_input_exits_2_with_its_cause(workspace, arguments, cause):
    assert cause in tuwen(*arguments, "-w", workspace.location, code=2, here=True).stderr


def test_a_dead_processs_scratch_folder_is_deleted_and_a_living_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (dead := tmp_path / "tuwen-scratch-dead").mkdir()
    with scratch_folder() as living:
        for folder in (dead, living):
            os.utime(folder, (0, 0))
        with scratch_folder():
            assert (dead.exists(), living.exists()) == (False, True)
