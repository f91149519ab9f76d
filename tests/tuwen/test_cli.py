import csv
import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from corpus.digests import sha256
from corpus.settings import load_settings
from corpus.workspace import Workspace
from tests.parts import (
    Site,
    captioned,
    checksums,
    picture,
    run_steps,
    tuwen,
    tuwen_json,
    write_table,
)
from tuwen.export import _cell

HOSTILE = '=HYPERLINK("x") [red]红[/red] \x1b[2J :smile:'


@pytest.fixture(scope="module")
def built(tmp_path_factory, tiny_flags):
    """The options that name a workspace with an index."""
    folder = tmp_path_factory.mktemp("built")
    rows = [
        *captioned(range(4)),
        {
            "image": 9,
            "title": HOSTILE,
            "text": "正文",
            "url": "http://s/9",
            "author": "林",
            "published": "2026-01-02",
        },
    ]
    workspace = Workspace(str(folder / "workspace"))
    run_steps(workspace, load_settings(flags=tiny_flags), [write_table(folder / "t.csv", rows)])
    return "-w", workspace.location, *(f"--set={flag}" for flag in tiny_flags)


def test_no_commands_help_loads_a_heavy_library():
    script = """
import sys
from typer.main import get_command
from tuwen.cli import app

root = get_command(app)
exports = (f"export {name}" for name in root.commands["export"].commands)
for command in ["", *root.commands, *exports]:
    assert root.main([*command.split(), "--help"], standalone_mode=False) == 0
print(*{name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert said.count("Usage: ") > 20
    loaded = set(said.splitlines()[-1].split())
    assert "typer" in loaded
    assert not {"numpy", "pyarrow", "pydantic", "prefect", "rich", "PIL", "torch"} & loaded


def test_search_takes_a_text_an_image_or_a_file_of_queries(built, tmp_path):
    (result,) = tuwen_json("search", "图片", "picture2", "-k", 2, *built, here=True)["results"]
    assert (result["query"], len(result["hits"])) == ("图片 picture2", 2)
    assert result["hits"][0].keys() >= {"score", "sha256", "source", "url", "title", "ocr"}
    assert result["hits"][0]["sha256"] == sha256(picture(2))

    (tmp_path / "queries.txt").write_bytes("\ufeffpicture1\r\n\r\n picture3 \r\n".encode())
    results = tuwen_json("search", "--queries", tmp_path / "queries.txt", *built, here=True)[
        "results"
    ]
    assert [(r["query"], r["hits"][0]["sha256"]) for r in results] == [
        (f"picture{n}", sha256(picture(n))) for n in (1, 3)
    ]

    (tmp_path / "query.jpg").write_bytes(picture(9))
    (result,) = tuwen_json("search", "--image", tmp_path / "query.jpg", *built, here=True)[
        "results"
    ]
    assert result["hits"][0]["url"] == "http://s/9"


def test_a_posts_text_stays_text_in_the_terminal(built):
    assert HOSTILE.replace("\x1b", "") in tuwen("search", "正文", *built, here=True).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search"], "exactly one of"),
        (["search", " "], "the query is empty"),
        (["search", "--image", __file__], "not an image"),
        (["search", "--queries", "none.txt"], "none.txt"),
        (["search", "a", "--since", "01/02/2024"], "2024-01-31"),
        (["status", "--set", "crawl.dely=1"], 'did you mean "crawl.delay"'),
        (["status", "-w", "nowhere"], "not a workspace"),
        (["crawl", __file__], "`tuwen import`"),
        (["crawl", "example.edu"], "starts with http://"),
        (["export", "posts", "--to", "a.xlsx"], ".parquet"),
        (["demo"], "holds your own sources"),
    ],
)
def test_bad_input_exits_2_with_its_cause(built, arguments, message):
    command = 2 if arguments[0] == "export" else 1
    done = tuwen(*arguments[:command], *built, *arguments[command:], "--json", code=2, here=True)
    assert message in done.stderr
    assert message in json.loads(done.stdout)["error"]


def test_output_is_utf_8_in_any_locale(built):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "正文" in tuwen("export", "posts", *built, env=env).stdout


def test_posts_are_exported_alike_in_every_format(built, tmp_path):
    posts = tuwen_json("export", "posts", *built, here=True)["posts"]
    (post,) = (post for post in posts if post["url"])
    assert [post[key] for key in ("title", "text", "author", "published")] == [
        HOSTILE,
        "正文",
        "林",
        "2026-01-02",
    ]
    assert post["images"][0]["sha256"] == sha256(picture(9))
    for name in ("a.parquet", "a.jsonl", "a.csv"):
        assert (
            tuwen_json("export", "posts", "--to", tmp_path / name, *built, here=True)["count"] == 5
        )
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == posts
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text("utf-8").splitlines())) == posts
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["title"] for row in csv.DictReader(file)} == {"", f"'{HOSTILE}"}


@pytest.mark.parametrize(
    ("flag", "ways_out"),
    [
        ("ocr.enabled=true", ["HF_ENDPOINT", "ocr.model_dir"]),
        ("backbone.name=nobody/nothing", ["nobody/nothing", "HF_ENDPOINT", "backbone.name"]),
    ],
)
def test_a_missing_model_stops_a_run_before_it_crawls(
    built, site, tiny_flags, tmp_path, flag, ways_out
):
    before = checksums(built[1])
    with Site() as hub:
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path)}
        done = tuwen("run", site.url, *built, flags=[*tiny_flags, flag], code=2, env=env)
    assert all(way in done.stderr for way in ways_out)
    assert site.requests == []
    assert checksums(built[1]) == before


@pytest.mark.parametrize("text", ["=1+1", "\n=1+1", " @SUM(A1)", "＝1＋1", "\tx"])
def test_a_spreadsheet_runs_no_cell_of_an_export(text):
    assert (_cell(text), _cell(f"a{text}")) == (f"'{text}", f"a{text}")


@pytest.mark.parametrize(
    "arguments",
    [
        ("export", "shards", "--to", "s3://bucket/out"),
        ("export", "posts", "--to", "s3://bucket/out.csv"),
        ("review", "--to", "s3://bucket/out"),
        ("evaluate", "--report", "s3://bucket/out.html"),
        ("status", "-w", "s3:/bucket/typo"),
    ],
)
def test_a_url_is_never_taken_for_a_folder(arguments):
    assert "URL" in tuwen(*arguments, code=2, here=True).stderr
