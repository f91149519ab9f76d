"""What the steps make of a crash. test_runner.py and the cluster's test have real ones."""

from functools import cache

import pytest

from corpus.child import ChildDiedError
from corpus.digests import sha256
from corpus.media import to_shard_size
from corpus.records import Line
from corpus.selection import Selection
from flows import steps
from flows.planning import plan
from modeling.encoder import Encoder
from modeling.ocr import Reader
from pipelines import sharding
from retrieval.request import Request
from retrieval.search import Searcher
from tests.parts import captioned, changed, picture, run_steps, searchable, write_table
from tuwen.status import read_status

SIZE = (90, 70)
BAD = picture(99, SIZE)


@pytest.fixture
def crash_in(monkeypatch):
    """Has a function "kill its process" when it meets some input."""

    def patch(owner, name, is_bad):
        original = getattr(owner, name)

        def fragile(*arguments):
            *first, last = arguments
            last = list(last) if owner is Encoder else last
            if is_bad(*first, last):
                raise ChildDiedError(-11)
            return original(*first, last)

        monkeypatch.setattr(owner, name, fragile)

    monkeypatch.setattr("pipelines.isolation._mark", lambda _: False)
    monkeypatch.setattr("pipelines.isolation.call_in_child", lambda calls: (c() for c in calls))
    return patch


@pytest.fixture
def table(tmp_path):
    (tmp_path / "bad.jpg").write_bytes(BAD)
    return write_table(
        tmp_path / "a.csv", [*captioned(range(4)), {"image": "bad.jpg", "text": "学术 年会"}]
    )


def in_ocr(crash_in, monkeypatch):
    monkeypatch.setattr(Reader, "__init__", lambda *_: None)
    monkeypatch.setattr(Reader, "read", lambda *_: [])
    crash_in(Reader, "read", lambda _, image: image.size == SIZE)


def in_resizing(crash_in, monkeypatch):
    crash_in(sharding, "to_shard_size", lambda data, _: data == BAD)


def in_the_image_encoder(crash_in, monkeypatch):
    crash_in(Encoder, "images", lambda _, images: any(image.size == SIZE for image in images))


def in_encoding_its_writing(crash_in, monkeypatch):
    monkeypatch.setattr(Reader, "__init__", lambda *_: None)
    monkeypatch.setattr(
        Reader, "read", lambda _, image: [Line("毒", (0, 0, 1, 1))] * (image.size == SIZE)
    )
    crash_in(Encoder, "texts", lambda _, texts: any(text.body == "毒" for text in texts))


def found_images(workspace, settings):
    return {hit.sha256 for hit in searchable(workspace, settings, "images")}


@pytest.mark.parametrize(
    "where", [in_ocr, in_resizing, in_the_image_encoder, in_encoding_its_writing]
)
def test_an_image_that_crashes_a_worker_is_set_aside_once(
    where, crash_in, monkeypatch, workspace, settings, table, ocr_folder
):
    if where in (in_ocr, in_encoding_its_writing):
        settings = changed(settings, "ocr", enabled=True, model_dir=ocr_folder)
        monkeypatch.setattr("modeling.ocr.load_reader", cache(Reader))
    where(crash_in, monkeypatch)
    run_steps(workspace, settings, [table])
    (record,) = read_status(workspace, settings).set_aside
    assert record.reason.endswith("bad.jpg: it crashes the worker (Segmentation fault)")
    assert found_images(workspace, settings) == {sha256(picture(n)) for n in range(4)}
    assert len(searchable(workspace, settings)) == 5

    repost = write_table(table.with_name("b.csv"), [{"image": "bad.jpg", "text": "报告"}])
    monkeypatch.setattr("pipelines.isolation._crashing_inputs", None)
    run_steps(workspace, settings, [repost])
    assert len(read_status(workspace, settings).set_aside) == 2


def test_a_text_that_crashes_the_encoder_is_still_found_by_its_words(
    crash_in, workspace, settings, table
):
    crash_in(Encoder, "texts", lambda _, texts: any("年会" in text.body for text in texts))
    run_steps(workspace, settings, [table])
    (record,) = read_status(workspace, settings).set_aside
    assert "by its words alone" in record.reason
    ((best, *_),) = Searcher(workspace, settings).by_texts(["学术"], Request(find="images"))
    assert best.sha256 == sha256(BAD)


def test_a_record_that_crashed_can_be_tried_again(
    crash_in, monkeypatch, workspace, settings, table
):
    in_resizing(crash_in, monkeypatch)
    run_steps(workspace, settings, [table])
    monkeypatch.setattr(sharding, "to_shard_size", to_shard_size)
    assert not any(tally.made for tally in run_steps(workspace, settings, [table]).steps.values())
    forecast = plan("run", workspace, settings, False, Selection(), retry_crashed=True)
    assert "1 record(s) are tried again" in forecast["retry"].notes[0]
    with steps.started(workspace.location, settings) as run:
        steps.retry_crashed(run)
    run_steps(workspace, settings, names=["prepare", "embed", "index"])
    assert not read_status(workspace, settings).set_aside
    assert sha256(BAD) in found_images(workspace, settings)
