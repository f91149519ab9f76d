from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pytest

from corpus.digests import sha256
from corpus.errors import InputError
from corpus.indexes import read_contents
from corpus.settings import load_settings
from corpus.workspace import Workspace
from retrieval.request import Request
from retrieval.search import Searcher
from tests.parts import captioned, changed, picture, run_steps, write_table
from tuwen.status import read_status


def search(searcher, query, **request):
    return next(searcher.by_texts([query], Request(**request)))


def dated(number):
    host = "a.edu" if number < 75 else "www.b.edu"
    author = "張偉 Zhang" if number % 20 == 3 else "李娜"
    day = date.fromordinal(date(2026, 1, 1).toordinal() + number)
    return captioned([number])[0] | {
        "url": f"http://{host}/{number}",
        "published": day,
        "author": author,
    }


@pytest.fixture(scope="module")
def searcher(tmp_path_factory, tiny_flags):
    folder, settings = tmp_path_factory.mktemp("search"), load_settings(flags=tiny_flags)
    rows = [
        *map(dated, range(80)),
        {"text": "只有文字的通知"},
        {"image": 99},
        {"image": 7, "text": "转载"},
    ]
    workspace = Workspace(str(folder / "workspace"))
    run_steps(workspace, settings, [write_table(folder / "t.csv", rows)])
    return Searcher(workspace, settings)


def test_an_image_is_found_by_its_posts_words_and_appears_once(searcher):
    hits = search(searcher, "picture7", k=500)
    assert (hits[0].sha256, hits[0].url) == (sha256(picture(7)), "http://a.edu/7")
    assert len(hits) == len({hit.sha256 for hit in hits}) == 81
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert search(searcher, "转载")[0].excerpt == "转载"


def test_a_post_without_images_is_found(searcher):
    best = search(searcher, "文字通知", find="posts")[0]
    assert (best.excerpt, best.sha256) == ("只有文字的通知", None)


@pytest.mark.parametrize("find", ["images", "posts"])
@pytest.mark.parametrize("number", [12, 99])
def test_a_resized_copy_finds_its_original(searcher, find, number):
    hits = searcher.by_image(picture(number, (320, 240), "PNG"), Request(find=find, k=3))
    assert sha256(picture(number)) in [hit.sha256 for hit in hits]


def test_filters_still_give_k_hits(searcher):
    assert [hit.url[:16] for hit in search(searcher, "picture7", site="b.edu", k=3)] == [
        "http://www.b.edu"
    ] * 3
    hits = search(searcher, "picture7", since=date(2026, 2, 1), until=date(2026, 2, 2))
    assert {hit.url for hit in hits} == {"http://a.edu/31", "http://a.edu/32"}
    assert search(searcher, "picture7", site="a.ed") == []
    for author in ("张伟", "zhang"):
        found = {hit.url for hit in search(searcher, "picture7", author=author)}
        assert found == {f"http://a.edu/{number}" for number in (3, 23, 43, 63)}


def test_a_threshold_keeps_only_hits_that_reach_it(searcher):
    hits = search(searcher, "picture7")
    assert search(searcher, "picture7", min_score=hits[2].score) == hits[:3]


def test_sorting_by_date_reorders_the_same_hits(searcher):
    best, newest = (search(searcher, "picture7", k=82, sort=sort) for sort in ("score", "date"))
    assert sorted(map(repr, best)) == sorted(map(repr, newest))
    assert [hit.url for hit in newest[:2]] == ["http://www.b.edu/79", "http://www.b.edu/78"]
    assert newest[-1].published is None


@pytest.mark.parametrize("find", ["images", "posts"])
def test_the_signals_add_up_to_the_score(searcher, find):
    hits = search(searcher, "picture7", find=find, k=50)
    assert max(hits[0].signals, key=hits[0].signals.get) == "post"
    assert any("picture" in hit.signals for hit in hits)
    for hit in hits:
        assert sum(hit.signals.values()) == pytest.approx(hit.score, abs=3e-4)


def test_more_like_an_indexed_image_is_a_search_by_its_file(searcher):
    by_file = searcher.by_image(picture(12), Request())
    by_checksum = searcher.by_indexed(sha256(picture(12)), Request())
    assert [hit.sha256 for hit in by_checksum[:3]] == [hit.sha256 for hit in by_file[:3]]
    assert searcher.shows(sha256(picture(12))) and not searcher.shows("0" * 64)
    assert searcher.post(by_file[0].post).url == "http://a.edu/12"
    with pytest.raises(InputError, match="no media"):
        searcher.by_indexed("0" * 64, Request())


def test_threads_get_the_hits_that_one_would(searcher):
    queries = [f"picture{number}" for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda query: search(searcher, query), queries))
    assert together == [search(searcher, query) for query in queries]


def test_embeddings_are_unit_rows(searcher):
    vectors = np.vstack([searcher.embed_texts(["甲", "乙"]), searcher.embed_images([picture(1)])])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 1, 1], abs=1e-5)
    assert searcher.embed_texts([]).shape == (0, vectors.shape[1])


def test_the_excerpt_is_of_the_text_that_matched(workspace, settings, tmp_path):
    rows = [
        {"image": 1, "text": text, "url": "http://a.edu/1"} for text in ("春游", "拔河", "献血")
    ]
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", [*rows, *captioned([2, 3])])])
    searcher = Searcher(workspace, settings)
    for text in ("春游", "拔河", "献血"):
        assert search(searcher, text, find="posts")[0].excerpt == text


def test_copies_of_a_picture_make_one_hit_and_leave_room_for_k(workspace, settings, tmp_path):
    rows = captioned(range(1, 9))
    for number in range(12):
        (tmp_path / f"copy{number}.png").write_bytes(
            picture(0, (400 + 4 * number, 300 + 3 * number), "PNG")
        )
        rows.append({"image": f"copy{number}.png", "text": f"合影 {number}"})
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)])
    searcher = Searcher(workspace, settings)
    assert [hit.copies for hit in search(searcher, "合影", k=3)] == [11, 0, 0]
    assert len(search(searcher, "合影", find="posts", k=99)) == 20


def live_index(workspace):
    return read_contents(workspace.indexes[workspace.snapshot().live.index])


def test_new_posts_extend_the_index_and_an_edit_replaces_its_post(
    workspace, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr("corpus.batches.MAX_POSTS", 10)
    monkeypatch.setattr("retrieval.layout.SEGMENT_ROWS", 40)
    rows = list(map(dated, range(30)))
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)])
    before = live_index(workspace)

    rows[4]["text"] = "改期通知"
    run = run_steps(workspace, settings, [write_table(tmp_path / "t.csv", [*rows, dated(30)])])
    assert [tally.posts for tally in run.steps.values()] == [2, 2, 0, 2, 2]
    after = live_index(workspace)
    assert after.model == before.model
    assert (len(before.segments), len(set(before.segments) & set(after.segments))) == (3, 3)
    assert read_status(workspace, settings).indexed_posts == 31
    hits = search(Searcher(workspace, settings), "picture4", find="posts", k=99)
    assert [hit.excerpt for hit in hits if hit.url == "http://a.edu/4"] == ["改期通知"]


def test_another_runner_builds_the_same_segments(workspace, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("corpus.batches.MAX_POSTS", 10)
    monkeypatch.setattr("retrieval.layout.SEGMENT_ROWS", 40)
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", list(map(dated, range(20))))])
    built = {name: workspace.segments[name].manifest for name in workspace.segments.committed()}
    for name in built:
        workspace.segments.delete(name)
    with workspace.writing() as writer:
        writer.publish(live=None)
    monkeypatch.delattr("flows.indexing.build_here")
    elsewhere = changed(settings, "beam", workers=None, options=("--runner=FnApiRunner",))
    run_steps(workspace, elsewhere, names=["index"])
    assert len(built) == 2 and built == {name: workspace.segments[name].manifest for name in built}


@pytest.mark.parametrize(
    ("row", "images", "posts"),
    [({"text": "通知"}, 0, 1), ({"image": 1}, 1, 1), ({"image": 1, "text": "通知"}, 1, 1)],
)
def test_a_corpus_of_one_post_is_searchable(workspace, settings, tmp_path, row, images, posts):
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", [row])])
    searcher = Searcher(workspace, settings)
    assert len(search(searcher, "通知")) == images
    assert len(search(searcher, "通知", find="posts")) == posts
    assert len(searcher.by_image(picture(1), Request(find="posts"))) == posts


def test_every_step_works_on_s3(s3_bucket, settings, site, tmp_path):
    site.add_posts([5])
    workspace = Workspace(f"{s3_bucket}/whole run")
    targets = [site.url, write_table(tmp_path / "t.csv", captioned(range(3)))]
    run_steps(workspace, settings, targets)
    assert search(Searcher(workspace, settings), "topic5")[0].url == f"{site.url}/post/5"
    assert not any(step.made for step in run_steps(workspace, settings, targets).steps.values())
