"""The demo site through the command line, with the real backbone and real OCR."""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from corpus.digests import sha256
from corpus.settings import BackboneSettings
from modeling.weights import find_backbone
from tests.guard.system_calls import outside_contacts, tracing
from tests.parts import Site, checksums, free_port, tuwen, tuwen_json
from tuwen.demo.server import SITE

GUARD = Path(__file__).parent / "guard"
HAS_STRACE = bool(shutil.which("strace"))
needs_strace = pytest.mark.skipif(not HAS_STRACE, reason="needs strace")
SEARCHES = {
    "戴红围巾的雪人": "snowman-1.jpg",
    "a giant panda": "panda-visit-1.jpg",
    "英语演讲比赛获奖证书": "english-award-1.png",
    "陆听荷": "scholarship-1.png",  # stands on the certificate and in no post
}


@pytest.fixture(scope="module")
def demo(tmp_path_factory, ocr_folder):
    find_backbone(BackboneSettings())  # the one download, before the guard goes up
    folder = tmp_path_factory.mktemp("chain")
    env = {
        "TUWEN_OCR__MODEL_DIR": str(ocr_folder),
        "PYTHONPATH": str(GUARD),
        "GUARD_LOG": str(folder / "strays"),
    }
    arguments = ("demo", "-w", folder / "workspace", "--port", free_port())
    trace = folder / "trace"
    return SimpleNamespace(
        trace=trace,
        workspace=folder / "workspace",
        env=env,
        arguments=arguments,
        output=tuwen(*arguments, env=env, under=tracing(trace) if HAS_STRACE else ()),
    )


def test_the_demo_ends_by_showing_searches(demo):
    assert "60 posts and 60 images; 60 and 60 are searchable" in demo.output.stdout
    assert re.search(r"欧阳星澜\n +1\..*\n.*\n.*multimodal-lecture-1\.png", demo.output.stdout)


def test_pictures_and_their_writing_are_found(demo, tmp_path):
    (tmp_path / "queries").write_text("\n".join(SEARCHES), "utf-8")
    results = tuwen_json(
        "search", "--queries", tmp_path / "queries", "-w", demo.workspace, env=demo.env
    )["results"]
    expected = [sha256((SITE / "images" / name).read_bytes()) for name in SEARCHES.values()]
    assert [result["hits"][0]["sha256"] for result in results] == expected
    assert "陆听荷" in results[-1]["hits"][0]["ocr"]


def test_a_cropped_poster_finds_its_post_without_loading_torch(demo, tmp_path):
    poster = Image.open(SITE / "images" / "quantum-lecture-1.png").convert("RGB")
    poster.crop((0, 0, poster.width, poster.height * 2 // 3)).save(tmp_path / "photo.jpg")
    arguments = ("search", "--image", tmp_path / "photo.jpg", "-w", demo.workspace, "--json")
    done = tuwen(
        *arguments,
        flags=["backbone.engine=openvino"],
        env=demo.env | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    assert json.loads(done.stdout)["results"][0]["hits"][0]["url"].endswith("quantum-lecture.html")
    imported = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))
    assert {"paddlex", "openvino"} <= imported
    assert not {"torch.nn", "prefect", "apache_beam"} & imported


def test_the_same_run_again_makes_and_changes_nothing(demo):
    before = checksums(demo.workspace)
    steps = tuwen_json(*demo.arguments, env=demo.env)["steps"]
    assert {name: step["made"] for name, step in steps.items()} == dict.fromkeys(
        ("crawl", "prepare", "train", "embed", "index"), 0
    )
    assert checksums(demo.workspace).items() >= before.items()


def test_no_python_code_reached_past_loopback(demo):
    assert not Path(demo.env["GUARD_LOG"]).exists()


@needs_strace
def test_no_native_code_did_either(demo):
    assert f"htons({demo.arguments[-1]})" in demo.trace.read_text()
    assert outside_contacts(demo.trace) == set()


@pytest.fixture(scope="module")
def without_ocr(tmp_path_factory, tiny_flags, s3_bucket):
    """The demo on S3, with a hub that has nothing."""
    folder = tmp_path_factory.mktemp("no-ocr")
    with Site() as hub:
        done = tuwen(
            *("demo", "-w", f"{s3_bucket}/demo", "--port", free_port()),
            flags=[*tiny_flags, "ocr.enabled=true"],
            env={"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(folder / "hub")},
            under=tracing(folder / "trace") if HAS_STRACE else (),
        )
    return SimpleNamespace(output=done.stdout, hub=hub.url, trace=folder / "trace")


def test_without_ocr_weights_the_demo_goes_on_and_says_so(without_ocr):
    assert "OCR was not run" in without_ocr.output
    assert "60 and 60 are searchable" in without_ocr.output


@needs_strace
def test_besides_its_site_a_run_connects_only_to_the_hub_and_the_store(without_ocr):
    contacts = {f"http://{address}" for address in outside_contacts(without_ocr.trace)}
    assert contacts == {without_ocr.hub, os.environ["AWS_ENDPOINT_URL"]}
