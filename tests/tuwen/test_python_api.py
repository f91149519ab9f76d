import io
import os
import re
import subprocess
import sys
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import tuwen
from corpus.digests import sha256
from corpus.marks import Marks
from corpus.takedowns import order_takedown
from corpus.workspace import Workspace
from tests.parts import captioned, picture, write_table

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"


@pytest.fixture(scope="module")
def example(tmp_path_factory, tiny_flags):
    """The manual's examples, as one script with no guard for `__main__`."""
    folder = tmp_path_factory.mktemp("python")
    rows = [row | {"published": date(2026, 1, n + 1)} for n, row in enumerate(captioned(range(8)))]
    rows[0] |= {"title": "运动会合影", "url": "http://s/0"}
    write_table(folder / "posts.csv", rows)
    (folder / "photo.jpg").write_bytes(picture(3))
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    (folder / "script.py").write_text("\n".join(blocks), "utf-8")
    settings = dict(flag.split("=") for flag in tiny_flags)
    variables = {f"TUWEN_{key.replace('.', '__')}": value for key, value in settings.items()}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=os.environ | variables, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    given = settings | {"train.epochs": None}  # which overrides nothing
    opened = tuwen.Workspace(folder / "workspace", settings=given, progress=False)
    return SimpleNamespace(folder=folder, lines=done.stdout.decode().splitlines(), workspace=opened)


def test_the_examples_of_the_manual_work(example):
    assert example.lines[0] == "8 posts indexed"
    assert example.lines[1].endswith(" 运动会合影 http://s/0")
    assert example.lines[4].startswith("('图片 picture3',) {")
    assert "missing.csv" in example.lines[5]
    assert example.workspace.status().indexed_images == 8


def test_importing_the_package_loads_nothing_and_every_name_is_there():
    program = (
        "import sys, tuwen; print({'numpy', 'pydantic', 'typer', 'corpus'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
    assert [getattr(tuwen, name).__name__ for name in tuwen.__all__] == tuwen.__all__
    assert not hasattr(tuwen, "Searcher")


def test_an_image_is_a_path_bytes_or_a_pil_image_and_is_set_upright(example):
    path, workspace = example.folder / "photo.jpg", example.workspace
    exif = Image.Exif()
    exif[274] = 6
    Image.open(path).rotate(90, expand=True).save(sideways := io.BytesIO(), "PNG", exif=exif)
    forms = [
        path,
        str(path),
        bytearray(picture(3)),
        Image.open(path).convert("RGBA"),
        Image.open(sideways),
    ]
    vectors = workspace.embed_images(iter(forms * 8))
    assert (len(vectors), vectors.dtype) == (40, np.float32)
    assert vectors @ vectors[0] == pytest.approx(1, abs=1e-3)
    assert workspace.embed_images([picture(4)])[0] @ vectors[0] < 0.99
    assert {workspace.search_image(form)[0].sha256 for form in forms} == {sha256(picture(3))}
    assert (
        workspace.embed_texts([]).shape == workspace.embed_images([]).shape == (0, vectors.shape[1])
    )


def test_searches_take_the_commands_options_and_follow_a_takedown(example):
    workspace = example.workspace
    many = workspace.search_many(["picture6", "picture7"], k=5, since="2026年1月7日", until=date(2027, 1, 1))  # fmt: skip
    assert [[hit.excerpt[-1] for hit in hits] for hits in many] == [["6", "7"], ["7", "6"]]
    inner, post = Workspace(str(example.folder / "workspace")), many[1][0].post
    takedown = order_takedown(inner, Marks.naming(images=[sha256(picture(7))]))
    assert [hit.excerpt[-1] for hit in workspace.search("picture7", since="2026-01-07")] == ["6"]
    left = workspace.post(workspace.search("picture7", find="posts")[0].post)
    assert (left.id, left.url, left.texts, left.media) == (post, None, ("图片 picture7",), ())
    inner.takedowns.delete(takedown)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda w: w.search(" "), "empty"),
        (lambda w: w.search("a", k=0), "k"),
        (lambda w: w.search("a", top=5), "top"),
        (lambda w: w.search("a", since="soon"), "soon"),
        (lambda w: w.search("a", min_score=float("nan")), "min_score"),
        (lambda w: w.search(["a"]), "expected a string"),
        (lambda w: w.embed_texts(["a", float("nan")]), "got nan"),
        (lambda w: w.embed_texts(["a", " "]), r"texts\[1\] is empty"),
        (lambda w: w.search_image(np.zeros((8, 8, 3))), "not ndarray"),
        (lambda w: w.run(["a.csv"]), "an argument of its own"),
        (lambda w: w.import_("a.csv", column="text=a"), "give a list"),
        (lambda w: w.search_many("abc"), "give a list"),
        (lambda w: w.embed_images("a.jpg"), "give a list"),
        (lambda w: w.embed_images([picture(1), "no.jpg"]), "no.jpg: No such file"),
        (lambda w: w.search_image(b"words"), "not an image"),
        (lambda w: w.search_like("0" * 64), "no media"),
        (lambda w: w.search_image_b(picture(1)), "not trained on image_b"),
        (lambda w: w.crawl("example.edu"), "is not a URL"),
        (lambda w: w.backfill(since="soon"), "soon"),
        (lambda w: w.import_("a.csv", full=True), "full is not one of column, encoding"),
        (lambda _: tuwen.Workspace(settings={"ocr.enable": False}), "ocr.enabled"),
        (lambda _: tuwen.Workspace("nowhere").search("a"), "not a workspace"),
    ],
)
def test_wrong_input_raises_an_input_error_that_names_it(example, call, cause):
    with pytest.raises(tuwen.InputError, match=cause):
        call(example.workspace)
