"""Every `tuwen` command in a code block of the README or the manual.

Each block runs in this process, in order, on its own copy of one small workspace. Sites, buckets
and ids are replaced by local ones, and the files that a command reads are made to suit their names.
The Python and `curl` examples are run by test_python_api.py and test_routes.py.
"""

import json
import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pytest
import typer
from typer.testing import CliRunner

from corpus.records import split_of, url_id
from corpus.settings import load_settings
from corpus.workspace import Workspace
from tests.clips import make_tiny_whisper
from tests.docs import inputs
from tests.docs.pages import PAGES, ROOT
from tests.parts import Site, article, picture, run_steps
from tuwen.cli import app
from tuwen.status import read_status

ONLY_PARSED = {
    "serve": "it never ends; see tests/service",
    "schedule": "it never ends; see tests/flows/test_schedule.py",
    "train.work_pool=": "it needs a worker; see tests/cluster",
    "demo": "see tests/test_whole_chain.py",
}
"""By the start of one of the command's words."""
OUTPUTS = ("--to", "--report")
TRAINING = "min_posts=6 batch_size=6 learning_rate=0.01 epochs=3 hidden_size=32 input_size=32 fine_tune_epochs=1"


def commands_in(block):
    lines = (shlex.split(line, comments=True) for line in block.splitlines() if "tuwen " in line)
    return [
        words[place + 1 :]
        for words in lines
        for place, word in enumerate(words)
        if word in ("tuwen", ".venv/bin/tuwen")
    ]


BLOCKS = {
    f"{page.name}:{token.map[0] + 1}": commands
    for page, tokens in PAGES.items()
    for token in tokens
    if token.type == "code_block" or (token.type == "fence" and token.info in ("sh", ""))
    if (commands := commands_in(token.content))
}
DISTINCT = {
    re.sub("(?<=https://)[^/']+|(?<=s3://)[^']+", "", repr(commands)): place
    for place, commands in BLOCKS.items()
}
"""Blocks that differ only in their hosts and buckets would run alike."""


def reasons_not_to_run(words):
    return {start for start in ONLY_PARSED for word in words if word.startswith(start)}


@pytest.fixture(scope="module")
def news():
    """On a port at which both of its posts are for training, since splits follow URLs."""
    posts = {f"/info/{number}.htm": number for number in (42, 1021)}
    while True:
        with Site() as site:
            if any(split_of(url_id(site.url + path), None) != "train" for path in posts):
                continue
            for path, number in posts.items():
                site.pages[path] = article(
                    f"第{number}次学术报告会", "顺利举行。", f"/{number}.jpg"
                )
                site.pages[f"/{number}.jpg"] = picture(number)
            site.list_on_home(*posts)
            site.pages["/events/pairs.csv"] = "image,text\n/42.jpg,图片\n".encode()
            yield site
            return


@pytest.fixture(scope="module")
def stage(tmp_path_factory, news, tiny_backbone, ocr_folder, s3_bucket):
    """A user's folder, with settings, a site, and a workspace that has been built from both."""
    folder = tmp_path_factory.mktemp("manual")
    flags = [
        f"backbone.name={tiny_backbone}",
        "backbone.engine=torch",
        "beam.workers=1",
        f"ocr.model_dir={ocr_folder}",
        "media.frames=1",
        f"media.audio_encoder={make_tiny_whisper(folder / 'whisper')}",
        f"train.word_model={inputs.make_tiny_bert(folder / 'bert', tiny_backbone)}",
        *(f"train.{flag}" for flag in TRAINING.split()),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for key, value in (flag.split("=") for flag in flags):
            patch.setenv(f"TUWEN_{key.replace('.', '__')}", value)
        Path("tuwen.toml").write_text(f"[[sources]]\nname = 'news'\nurls = ['{news.url}/']")
        Path("examples").symlink_to(ROOT / "examples")
        Path("profiles").mkdir()
        inputs.write_pairs(folder / "pairs.csv")
        inputs.write_posters(folder / "posters")

        workspace, settings = Workspace(str(folder / "built")), load_settings()
        run_steps(workspace, settings, ["news", "pairs.csv", "posters"])
        bucket = f"{s3_bucket}/manual"
        fsspec.filesystem("s3").put(f"{workspace.location}/", bucket, recursive=True)
        held = [image.sha256 for image in read_status(workspace, settings).held]
        snapshot = workspace.snapshot()
        yield SimpleNamespace(site=news, bucket=bucket, held=held, snapshot=snapshot)


def localised(words, stage):
    held = iter(stage.held)
    for option, word in pairwise(["", *words]):
        if option in ("-w", "--workspace"):
            yield stage.bucket if word.startswith("s3://") else "workspace"
        elif option == "--batch":
            yield stage.snapshot.batches[-1][:6]
        elif word.startswith("train.start_from="):
            yield f"train.start_from={stage.snapshot.live.model[:4]}"
        elif re.fullmatch("[0-9a-f]{6}|SHA256", word):
            yield next(held)[: None if word == "SHA256" else 6]
        else:
            yield re.sub("^https?://[^/]+", stage.site.url, word)


def make_files_for(words):
    for option, word in pairwise(words):
        file = Path(word)
        write = inputs.WRITERS.get(word) or inputs.WRITERS.get(file.suffix)
        if write and word == file.name and option not in OUTPUTS and not file.exists():
            write(file)


def parse(name, *arguments):
    given = typer.main.get_command(app).commands[name].make_context(name, [*arguments]).params
    load_settings(given["config"] and Path(given["config"]), given["overrides"] or ())


def undescribed(workspace):
    """Its folders, and the files of its units, that the page on the format does not name."""
    described = set(re.findall(r"`([\w.]+/?)", (ROOT / "docs/workspace.md").read_text("utf-8")))
    documents = (json.loads(file.read_bytes()) for file in workspace.glob("*/**/*.json"))
    names = {file for one in documents if "seal" in one for file in one.get("files", ())}
    assert "posts.parquet" in names
    names |= {f"{folder.name}/" for folder in workspace.iterdir() if folder.is_dir()}
    return {
        name
        for name in names
        for general in [re.sub("^(text|image(_[ab])?|video|audio)(?=[._])", "MEDIA", name)]
        if described.isdisjoint([name, general, re.sub("^(MEDIA_)?(untrained_)?", "", general)])
    }


@pytest.mark.parametrize("block", DISTINCT.values())
def test_the_commands_of_a_block_succeed(block, stage):
    shutil.rmtree("workspace", ignore_errors=True)
    shutil.copytree("built", "workspace")
    for written in BLOCKS[block]:
        words = list(localised(written, stage))
        if reasons_not_to_run(words):
            parse(*words)
            continue
        make_files_for(words)
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, f"tuwen {shlex.join(words)}\n{done.output}"
    assert undescribed(Path("workspace")) == set(), "add them to docs/workspace.md"


def test_the_commands_are_found_and_no_exception_is_out_of_date():
    found = [words for commands in BLOCKS.values() for words in commands]
    assert len(found) > 50
    assert set().union(*map(reasons_not_to_run, found)) == ONLY_PARSED.keys()
