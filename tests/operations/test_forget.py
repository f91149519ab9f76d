import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.cache import FEATURES, OCR, caches_in
from corpus.digests import sha256
from corpus.ledger import Ledger
from corpus.marks import Marks, fold
from corpus.posts import current_posts
from corpus.records import Post, Text
from corpus.settings import BackboneSettings
from corpus.takedowns import lift_takedown, order_takedown, pending_takedowns
from corpus.verification import verify
from corpus.workspace import Workspace
from flows import upkeep
from modeling.source import source_identity
from pipelines.job import perform
from pipelines.tasks import Task
from retrieval.upkeep import roll_back
from tests.parts import (
    article,
    changed,
    checksums,
    files_holding,
    picture,
    run_steps,
    searchable,
    stored_posts,
    wait_until,
    write_table,
)
from tuwen.demo.server import SITE
from tuwen.export import post_records
from tuwen.export_shards import Choice, export_shards
from tuwen.forget import forget, marks_for, preview
from tuwen.status import read_status

SECRET = "欧阳星澜的住址"


def naming(settings, **named):
    kinds = ("urls", "images", "authors", "sources", "phrases")
    return marks_for(settings, *([str(named[kind])] if kind in named else [] for kind in kinds))


def cached(workspace, kind):
    caches = caches_in(workspace.store, kind)
    return {key for c in caches for name in c.units.committed() for key in c.read_unit(name)[0]}


@pytest.fixture
def sources(site, tmp_path):
    """A site whose post 0 has a picture of its own and one that it shares, and a table."""
    site.sends_etags = True
    site.add_posts(range(4))
    site.pages["/post/0"] = article("告示", f"{SECRET}在此。", "/0.jpg", "/1.jpg").replace(
        "林小满", "周砚、陆听荷"
    )
    rows = [{"image": n, "text": f"图片 {n}", "split": "train"} for n in (10, 11)]
    return [site.url, write_table(tmp_path / "t.csv", rows)]


@pytest.fixture
def two_models(workspace, settings, sources):
    run_steps(workspace, settings, sources)
    run_steps(workspace, changed(settings, "train", seed=1))
    assert workspace.snapshot().rollback
    return changed(settings, "train", seed=1)


@pytest.mark.parametrize("kind", ["urls", "authors", "phrases"])
def test_a_forgotten_post_is_in_no_file_and_stays_out(workspace, two_models, sources, site, kind):
    settings = two_models
    value = {
        "urls": f"{site.url}/post/0?utm_source=x#top",
        "authors": "陆听荷",
        "phrases": "星澜 的住址",
    }
    traces = (SECRET, picture(0), f"{site.url}/post/0")
    assert {path.parts[-3] for path in files_holding(workspace, SECRET)} == {
        "batches",
        "shards",
        "segments",
    }
    key = Text("告示", f"{SECRET}在此。").key
    assert key in cached(workspace, FEATURES)

    done = forget(workspace, settings, naming(settings, **{kind: value[kind]}), None)
    assert done.is_erased
    assert [post.title for post in done.posts] == ["告示"]
    assert files_holding(workspace, *traces) == []
    assert key not in cached(workspace, FEATURES)
    assert verify(workspace).damaged == []
    images = {sha256(picture(n)) for n in (1, 2, 3, 10, 11)}
    assert {hit.sha256 for hit in searchable(workspace, settings, "images")} == images

    with workspace.writing() as writer:
        roll_back(writer, BackboneSettings())
    assert len(searchable(workspace, settings)) == 5
    site.pages["/copy"] = site.pages["/post/0"]
    site.list_on_home("/post/0", "/copy")
    run_steps(workspace, settings, sources, crawl={"full": True})
    assert len(searchable(workspace, settings)) == 5
    assert files_holding(workspace, *traces) == []


def test_a_forgotten_image_leaves_every_post_and_the_posts_stay(
    workspace, two_models, sources, tmp_path
):
    settings = two_models
    for image in (sha256(picture(1)), tmp_path / "10.jpg"):
        forget(workspace, settings, naming(settings, images=image), None)
    for _ in range(2):
        assert files_holding(workspace, picture(1), picture(10)) == []
        assert len(searchable(workspace, settings)) == len(stored_posts(workspace)) == 6
        assert len(searchable(workspace, settings, "images")) == 4
        run = run_steps(workspace, settings, sources)
        assert run.steps["crawl"].made == run.steps["import"].made == 0
    assert set(read_status(workspace, settings).flagged_models) == workspace.snapshot().models


def test_a_forgotten_source_is_not_asked_again_until_that_is_lifted(
    workspace, two_models, sources, site
):
    settings = two_models
    done = forget(workspace, settings, naming(settings, sources=site.url), "asked by its owner")
    assert files_holding(workspace, site.url.removeprefix("http://")) == []
    site.requests.clear()
    run_steps(workspace, settings, sources)
    assert (site.requests, len(searchable(workspace, settings))) == ([], 2)

    with workspace.writing() as writer:
        lift_takedown(writer, done.takedown[:8])
    run_steps(workspace, settings, sources)
    assert len(searchable(workspace, settings)) == 6


def test_everything_can_be_forgotten(workspace, settings, sources):
    run_steps(workspace, settings, sources[1:])
    forget(workspace, settings, naming(settings, sources=sources[1]), None)
    run_steps(workspace, settings, sources[1:])
    assert searchable(workspace, settings) == []
    assert read_status(workspace, settings).posts == 0


def test_it_is_hidden_at_once_while_another_writer_works(workspace, two_models, tmp_path):
    settings = two_models
    marks = naming(settings, phrases=SECRET) | naming(settings, images=sha256(picture(2)))
    with workspace.writing():
        assert not forget(workspace, settings, marks, None).is_erased
        assert len(searchable(workspace, settings)) == 5
        assert len(searchable(workspace, settings, "images")) == 4
        assert SECRET not in str(list(post_records(workspace, workspace.snapshot())))
        assert export_shards(workspace, settings, Choice(), tmp_path / "out").samples == 4
        status = read_status(workspace, settings)
        assert (status.posts, status.indexed_posts, status.indexed_images) == (5, 5, 4)
    run_steps(workspace, settings, names=["prepare"])
    assert files_holding(workspace, SECRET) == []


def test_a_reader_keeps_its_files_and_the_next_writer_finishes(workspace, two_models, monkeypatch):
    monkeypatch.setattr(upkeep, "READERS_PATIENCE", 0)
    with workspace.reading() as snapshot:
        assert not forget(workspace, two_models, naming(two_models, phrases=SECRET), None).is_erased
        assert len(list(post_records(workspace, snapshot))) == 5
    run_steps(workspace, two_models, names=["prepare"])
    assert not pending_takedowns(workspace, workspace.snapshot())
    assert files_holding(workspace, SECRET) == []


@dataclass(frozen=True)
class Orphan(Task):
    """It has read a post, and its driver is gone by the time that it commits."""

    workspace: Workspace

    @property
    def target(self):
        return self.workspace.shards, "late"

    def run(self, threads):
        self.workspace.store.put("begun", b"")
        before = self.workspace.newest_number()
        wait_until(lambda: self.workspace.newest_number() != before)
        time.sleep(1)
        self.workspace.shards.commit("late", {"posts": SECRET.encode()})


def test_what_a_task_of_a_killed_run_commits_meanwhile_is_erased_too(workspace, settings, tmp_path):
    table = write_table(tmp_path / "t.csv", [{"text": SECRET}, {"text": "留下"}])
    run_steps(workspace, settings, [table], ["import_"])
    with ThreadPoolExecutor() as worker:
        task = worker.submit(perform, pickle.dumps(Orphan(workspace)), source_identity())
        wait_until(lambda: workspace.store.exists("begun") or task.done())
        assert forget(workspace, settings, naming(settings, phrases=SECRET), None).is_erased
    assert task.result() == "late"
    assert files_holding(workspace, SECRET) == []


def test_an_earlier_version_is_erased_and_none_comes_back(workspace, settings, sources, site):
    run_steps(workspace, settings, sources)
    site.pages["/post/0"] = article("告示", "已更正。", "/0.jpg")
    site.pages["/post/2"] = article("第2次学术报告会", SECRET, "/2.jpg")
    run_steps(workspace, settings, sources)
    forget(workspace, settings, naming(settings, phrases=SECRET), None)
    assert files_holding(workspace, SECRET, "topic2") == []
    assert {"告示"} == {hit.title for hit in searchable(workspace, settings)} & {
        "告示",
        "第2次学术报告会",
    }


def test_a_dry_run_names_the_same_and_changes_nothing(workspace, two_models):
    before, marks = checksums(workspace.location), naming(two_models, authors="林小满")
    planned = preview(workspace, marks)
    assert checksums(workspace.location) == before
    done = forget(workspace, two_models, marks, None)
    assert len(planned.posts) == 3
    assert (planned.posts, planned.flagged_models) == (done.posts, done.flagged_models)


def test_only_models_that_were_fitted_on_it_are_flagged(workspace, settings, tmp_path):
    rows = [
        {"image": n, "text": f"图片{n}号", "split": split}
        for n, split in enumerate(["train", "train", "test"])
    ]
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)])
    for phrase, flagged in (("2号", ()), ("1号", (workspace.snapshot().live.model,))):
        forget(workspace, settings, naming(settings, phrases=phrase), None)
        assert workspace.snapshot().flagged == flagged


def test_a_phrase_takes_the_images_that_show_it_now_and_later(
    workspace, settings, tmp_path, ocr_folder
):
    settings = changed(settings, "ocr", enabled=True, model_dir=ocr_folder)
    poster = (SITE / "images" / "scholarship-1.png").read_bytes()
    for name, data in (("a.png", poster), ("b.png", poster + b"\0")):
        (tmp_path / name).write_bytes(data)
        rows = [{"image": name, "text": f"证书 {name}"}, {"image": 1, "text": "图片"}]
        run_steps(workspace, settings, [write_table(tmp_path / f"{name}.csv", rows)])
        if name == "a.png":
            assert files_holding(workspace, "陆听荷")
            forget(workspace, settings, naming(settings, phrases="陆听荷"), None)
        assert files_holding(workspace, "陆听荷", poster) == []
        assert cached(workspace, OCR) == {sha256(picture(1))}
    assert len(searchable(workspace, settings)) == 3


def test_a_takedown_holds_no_word_of_what_it_names(workspace):
    with workspace.writing():
        named = {kind: [SECRET] for kind in ("urls", "authors", "sources", "phrases")}
        order_takedown(workspace, Marks.naming(**named))
    assert files_holding(workspace, SECRET) == []


@given(
    st.text("ab 甲乙", min_size=2, max_size=20), st.text("abAＢ 甲乙\n", max_size=60), st.booleans()
)
def test_a_hashed_phrase_matches_just_where_the_plain_one_would(phrase, text, is_inserted):
    text = text + phrase + text if is_inserted else text
    if fold(phrase):
        assert Marks.naming(phrases=[phrase]).has_phrase_of(text) == (fold(phrase) in fold(text))


@pytest.mark.parametrize(
    ("byline", "is_named"),
    [
        ("李明", True),
        ("李 明", True),
        ("王芳，李明", True),
        ("王芳 李明", True),
        ("文/李明 图/王芳", True),
        ("李明（计算机学院）", True),
        ("通讯员李明", True),
        ("李明教授", True),
        ("李明远", False),
        (None, False),
    ],
)
def test_an_author_is_a_whole_name_in_the_byline(byline, is_named):
    assert (
        Marks.naming(authors=["李明"]).censor(Post("s", title="t", author=byline)) is None
    ) is is_named


def test_copies_go_only_within_the_source_and_all_are_listed(workspace, settings, tmp_path):
    def table(name, *numbers):
        rows = [{"url": f"http://{name}/{n}", "image": 7, "text": "同文"} for n in numbers]
        return write_table(tmp_path / f"{name}.csv", rows)

    run_steps(workspace, settings, [table("a", 1), table("b", 1, 2)], ["import_"])
    done = forget(workspace, settings, naming(settings, urls="http://b/1"), None)
    assert {post.url for post in done.posts} == {"http://b/1", "http://b/2"}
    assert [post.url for post in stored_posts(workspace)] == ["http://a/1"]


def test_a_post_stays_out_when_it_moves_and_is_touched_up_and_returns_when_lifted(
    workspace, settings, sources, site
):
    def crawl():
        run_steps(workspace, settings, sources[:1], ["crawl"])
        return len(stored_posts(workspace))

    crawl()
    marks = naming(settings, urls=f"{site.url}/post/2")
    takedown = forget(workspace, settings, marks, None).takedown
    with workspace.writing() as writer:
        lift_takedown(writer, takedown)
    assert crawl() == 4
    forget(workspace, settings, marks, None)
    site.pages["/new"] = site.pages["/post/2"].replace("顺利", "圆满")
    site.list_on_home("/new")
    assert crawl() == 3


def test_what_a_killed_first_crawl_left_is_erased_too(workspace, settings):
    with workspace.writing():
        workspace.series("journals", "s").append({"bodies.pack": SECRET.encode()})
        ledger = workspace.series("ledgers", "s")
        workspace.store.put(f"{ledger.kind}/0000000001/stray.json", SECRET.encode())
        Ledger(ledger).save()
    assert forget(workspace, settings, naming(settings, phrases=SECRET), None).is_erased
    assert files_holding(workspace, SECRET) == []


def test_erasing_one_post_brings_back_no_older_version_of_another(workspace, settings, tmp_path):
    for text, others, steps in (("一", [], 2), ("二", [{"text": SECRET}], 2), ("三", [], 1)):
        table = write_table(tmp_path / "t.csv", [{"url": "http://s/p", "text": text}, *others])
        run_steps(workspace, settings, [table], ["import_", "prepare"][:steps])
    forget(workspace, settings, naming(settings, phrases=SECRET), None)
    assert [
        post.texts for post in current_posts(workspace.shards, workspace.snapshot().shards)
    ] == [("二",)]


def test_forgetting_works_on_s3(s3_bucket, settings, sources, tmp_path):
    workspace = Workspace(f"{s3_bucket}/{tmp_path.name}")
    run_steps(workspace, settings, sources)
    assert forget(workspace, settings, naming(settings, phrases=SECRET), None).is_erased
    stored = [workspace.store.read(file.path) for file in workspace.store.walk()]
    assert any(picture(1) in data for data in stored)
    assert not any(picture(0) in data or SECRET.encode() in data for data in stored)
    assert len(searchable(workspace, settings)) == 5
