import shutil
from pathlib import Path

import pytest
import webdataset

from corpus.errors import InputError
from corpus.settings import Settings
from corpus.shards import TUPLES, Shard
from corpus.workspace import Workspace
from tests.parts import captioned, changed, picture, run_steps, write_table
from tuwen.demo.server import SITE
from tuwen.status import read_status

PREPARE = ["import_", "prepare"]


def samples(workspace):
    return list(
        webdataset.WebDataset(read_status(workspace, Settings()).shards, shardshuffle=False).decode(
            "pil"
        )
    )


def test_stock_webdataset_reads_the_tuples(workspace, settings, tmp_path):
    rows = [{"image": 1, "title": "讲座", "text": "欢迎参加", "split": "val"}, {"text": "没有图片"}]
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)], PREPARE)
    (sample,) = samples(workspace)
    assert (sample["jpg"].size, sample["txt"]) == ((160, 120), "讲座\n欢迎参加")
    fields = sample["json"]
    assert (fields["words"], fields["split"], fields["ocr"]) == (
        [["讲座", "欢迎", "参加"]],
        "val",
        None,
    )


def test_equal_posts_give_equal_bytes(settings, tmp_path):
    table = write_table(tmp_path / "t.csv", captioned(range(3)))
    tars = []
    for name in "ab":
        workspace = Workspace(str(tmp_path / name))
        run_steps(workspace, settings, [table], PREPARE)
        tars.append(workspace.shards[workspace.snapshot().shards[0]].read(TUPLES))
    assert tars[0] == tars[1]


def test_an_image_that_breaks_midway_is_set_aside_until_it_is_replaced(
    workspace, settings, tmp_path
):
    (tmp_path / "cut.png").write_bytes(picture(1, format="PNG")[:2000])
    rows = [{"image": "cut.png", "text": "坏", "url": "http://s/1"}, {"image": 2, "text": "好"}]
    run = run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)])
    status = read_status(workspace, Settings())
    assert run.steps["prepare"].set_aside == 1
    assert "cut.png: the image is damaged" in status.set_aside[0].reason
    assert (status.images, status.indexed_images, status.indexed_posts) == (2, 1, 2)

    (tmp_path / "cut.png").write_bytes(picture(1, format="PNG"))
    run_steps(workspace, settings, [tmp_path / "t.csv"])
    status = read_status(workspace, Settings())
    assert (status.set_aside, status.indexed_images) == ([], 2)


def test_ocr_is_filled_in_later_and_never_repeated(workspace, settings, tmp_path, ocr_folder):
    shutil.copy(SITE / "images" / "quantum-lecture-1.png", tmp_path / "poster.png")
    table = write_table(
        tmp_path / "t.csv", [{"image": "poster.png", "text": "海报"}, {"image": 1, "text": "照片"}]
    )
    run_steps(workspace, settings, [table], PREPARE)
    assert {sample["json"]["ocr"] for sample in samples(workspace)} == {None}

    settings = changed(settings, "ocr", enabled=True, model_dir=ocr_folder)
    run_steps(workspace, settings, names=["prepare"])
    writing = {sample["txt"]: sample["json"]["ocr"] for sample in samples(workspace)}
    assert "量子计算" in writing["海报"]
    assert writing["照片"] == ""
    rows = Shard(workspace.shards[workspace.snapshot().shards[0]]).images["lines"].to_pylist()
    boxes = [line["box"] for lines in rows for line in lines]
    assert boxes and all(
        0 <= left < right <= 1 and 0 <= top < bottom <= 1 for left, top, right, bottom in boxes
    )

    cached = set(Path(workspace.location, "ocr").rglob("*"))
    repost = write_table(tmp_path / "repost.csv", [{"image": "poster.png", "text": "转载"}])
    run = run_steps(workspace, changed(settings, "shards", quality=80), [repost], PREPARE)
    assert run.steps["prepare"].made == 2
    assert set(Path(workspace.location, "ocr").rglob("*")) == cached


@pytest.mark.parametrize(
    ("done", "step", "advice"),
    [
        ([], "prepare", "tuwen crawl"),
        (["import_"], "train", "tuwen prepare"),
        (PREPARE, "embed", "tuwen train"),
        ([*PREPARE, "train"], "index", "tuwen embed"),
    ],
)
def test_a_step_out_of_order_names_the_one_before_it(
    workspace, settings, tmp_path, done, step, advice
):
    with pytest.raises(InputError, match=advice):
        run_steps(
            workspace, settings, [write_table(tmp_path / "t.csv", captioned([1]))], [*done, step]
        )
