"""A few hundred posts stand in for a large corpus, by lower thresholds."""

import os
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.digests import sha256
from corpus.errors import DamagedError
from corpus.garbage import collect_garbage
from corpus.indexes import read_contents
from corpus.machine import cache_folder
from corpus.marks import Marks
from corpus.settings import load_settings
from corpus.takedowns import order_takedown
from corpus.workspace import Workspace
from modeling import terms
from retrieval.postings import Postings, postings_table
from retrieval.request import Request
from retrieval.search import Searcher
from retrieval.upkeep import roll_back
from tests.parts import captioned, changed, copy_of, files_holding, picture, run_steps, write_table
from tuwen.status import read_status

POSTS = 600
QUERIES = [f"图片 {word} {number}" for number in range(20) for word in ("合影", "poster")]


@pytest.fixture(scope="module", autouse=True)
def low_thresholds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("retrieval.assembly.EXACT_ROWS", 500)
        patch.setattr("corpus.batches.MAX_POSTS", 300)
        for module in ("covers", "proposals"):
            patch.setattr(f"retrieval.{module}.MIN_APPROXIMATE_ROWS", 64)
        for module in ("segment", "layout"):
            patch.setattr(f"retrieval.{module}.SEGMENT_ROWS", 1000)
        patch.setattr("retrieval.ranking.DEPTH_PER_LIST", 2)
        patch.setattr("retrieval.tuning.EFFORTS", (1, 2, 4, 8, 16, 32, 64))
        patch.setattr("corpus.mapping.SMALL_FILE", 1000)
        yield


def rows(numbers):
    def place(number):
        return {
            "url": f"http://{'rare' if number % 40 == 0 else 'ab'[number % 2]}.edu/{number}",
            "published": date.fromordinal(738_000 + number),
        }

    return [row | place(row["image"]) for row in captioned(numbers)]


@pytest.fixture(scope="module")
def settings(tiny_flags):
    return load_settings(flags=[*tiny_flags, "train.epochs=0"])


@pytest.fixture(scope="module")
def built(tmp_path_factory, settings):
    folder = tmp_path_factory.mktemp("approximate")
    workspace = Workspace(str(folder / "workspace"))
    run_steps(workspace, settings, [write_table(folder / "t.csv", rows(range(POSTS)))])
    return workspace


@pytest.fixture
def large(built, tmp_path):
    return copy_of(built, tmp_path / "copy")


def contents(workspace):
    return read_contents(workspace.indexes[workspace.snapshot().live.index])


def found(workspace, settings, queries=QUERIES, **request):
    return list(Searcher(workspace, settings).by_texts(queries, Request(**request)))


def test_the_index_tunes_itself_and_new_queries_reach_about_that_recall(large, settings):
    tuning, rough = contents(large).tuning, found(large, settings)
    assert (len(contents(large).segments), len(contents(large).covers)) == (2, 1)
    assert 1 < tuning.effort < 64
    assert set(tuning.recalls) == {
        "texts→images",
        "keywords→images",
        "keywords→posts",
        "images→posts",
    }
    assert min(tuning.recalls.values()) >= 0.95
    assert read_status(large, settings).index_tuning == tuning

    run = run_steps(large, changed(settings, "index", recall=1), names=["index"])
    assert (run.steps["index"].made, contents(large).tuning.effort) == (1, None)
    exact = [{hit.sha256: hit.score for hit in hits} for hits in found(large, settings)]
    shared = [
        (h.score, own[h.sha256])
        for hits, own in zip(rough, exact, strict=True)
        for h in hits
        if h.sha256 in own
    ]
    assert len(shared) >= 0.9 * 10 * len(QUERIES)
    np.testing.assert_allclose(*zip(*shared, strict=True), atol=2e-4)


def test_a_folder_of_photos_is_tuned_for_texts_too(workspace, settings, tmp_path):
    run_steps(
        workspace, settings, [write_table(tmp_path / "t.csv", [{"image": n} for n in range(250)])]
    )
    assert "texts→images" in contents(workspace).tuning.recalls


def test_compression_hardly_moves_a_score(large, settings, monkeypatch, tmp_path):
    monkeypatch.setattr("retrieval.assembly.EXACT_ROWS", 10**6)
    monkeypatch.setattr("retrieval.index.VERSION", "other")
    compressed = found(large, settings, QUERIES[:1], find="posts", k=POSTS)[0]
    with large.writing() as writer:
        writer.publish(live=None)
    run_steps(large, settings, names=["index"])
    assert contents(large).covers == ()
    plain = {
        hit.post: hit.score for hit in found(large, settings, QUERIES[:1], find="posts", k=POSTS)[0]
    }
    assert 0 < max(abs(hit.score - plain[hit.post]) for hit in compressed) < 0.02


@pytest.mark.parametrize("find", ["images", "posts"])
@pytest.mark.parametrize(
    ("filters", "passes"),
    [
        ({"site": "a.edu"}, lambda number: number % 2 == 0 and number % 40),
        ({"site": "rare.edu"}, lambda number: number % 40 == 0),
        ({"since": date.fromordinal(738_450)}, lambda number: number >= 450),
    ],
)
def test_filters_give_k_hits_however_few_posts_pass(built, settings, find, filters, passes):
    for hits in found(built, settings, QUERIES[:6], find=find, k=12, **filters):
        assert len(hits) == 12
        assert all(passes(int(hit.url.rpartition("/")[2])) for hit in hits)


def test_a_rare_word_is_found_at_any_effort(built, settings):
    queries = [f"picture{number}" for number in range(0, POSTS, 50)]
    best = [hits[0].excerpt for hits in found(built, settings, queries, find="posts")]
    assert best == [f"图片 {query}" for query in queries]


def test_posts_come_and_go_without_a_rebuild(large, settings, tmp_path):
    before = contents(large)
    table = rows([5, 900])
    table[0]["text"] = "改期通知"
    run_steps(large, settings, [write_table(tmp_path / "more.csv", table)])
    after = contents(large)
    assert (after.tuning, after.covers) == (before.tuning, before.covers)
    assert after.segments[:-1] == before.segments
    added, old = found(large, settings, ["picture900", "picture5"], find="posts")
    assert added[0].sha256 == sha256(picture(900))
    assert "图片 picture5" not in [hit.excerpt for hit in old]


def test_a_rollback_brings_back_the_earlier_lists_and_their_hits(large, settings):
    before, hits = contents(large), found(large, settings)
    other = changed(settings, "train", corrections=False)
    run_steps(large, other, names=["train", "embed", "index"], train={"promote": True})
    assert contents(large).covers != before.covers
    with large.writing() as writer:
        collect_garbage(writer)
        roll_back(writer, settings.backbone)
    assert found(large, settings) == hits


def test_a_takedown_is_erased_from_a_compressed_segment(large, settings):
    searcher, checksum = Searcher(large, settings), sha256(picture(77))
    covers = large.covers.committed()
    order_takedown(large, Marks(images=frozenset([checksum])))
    assert searcher.shows(checksum) and not searcher.is_current()
    assert not Searcher(large, settings).shows(checksum)
    run_steps(large, settings, names=["prepare"])
    assert not [path for path in files_holding(large, checksum) if "segments" in path.parts]
    assert large.covers.committed() == set(contents(large).covers) != covers
    assert found(large, settings, ["picture78"], find="posts")[0][0].sha256 == sha256(picture(78))
    assert next(searcher.by_texts(["picture78"], Request()))  # its files are gone, but mapped


@pytest.mark.parametrize(("kind", "name"), [("segments", "image.arrow"), ("covers", "image.faiss")])
def test_a_mapped_file_that_changes_is_found_out_and_made_again(large, settings, kind, name):
    before = found(large, settings)
    unit = getattr(large, kind)[getattr(contents(large), kind)[0]]
    with Path(unit.url(name)).open("r+b") as file:
        file.write(b"junk")
    with pytest.raises(DamagedError, match="checksum"):
        Searcher(large, settings)
    run_steps(large, settings, names=["index"])
    assert contents(large).covers
    same = [new[0] == old[0] for new, old in zip(found(large, settings), before, strict=True)]
    assert np.mean(same) >= 0.9  # the new lists are not the old ones


def test_old_notes_of_checked_files_are_deleted(large, settings, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (old := cache_folder("checked") / "old").touch()
    os.utime(old, (0, 0))
    Searcher(large, settings)
    assert not old.exists() and len(list(old.parent.iterdir())) > 1


def test_large_files_are_mapped_from_s3(built, s3_bucket, settings):
    remote = Workspace(f"{s3_bucket}/mapped")
    for file in built.store.walk():
        if file.path.startswith(("format", "snapshots", "models", "indexes", "covers", "segments")):
            remote.store.put(file.path, built.store.read(file.path))
    assert found(remote, settings) == found(built, settings)


documents = st.dictionaries(st.sampled_from([0, 1, 5, 2**40, 2**62 - 1]), st.integers(1, 9))


@given(st.lists(documents, max_size=8), documents)
def test_postings_give_back_their_documents_and_their_products(rows, query):
    matrix = terms.from_counts(rows)
    table = postings_table(*(pa.chunked_array([lists]) for lists in terms.to_lists(matrix)))
    postings = Postings(table.combine_chunks(), len(rows))
    products = [sum(count * row.get(term, 0) for term, count in query.items()) for row in rows]
    covered = [sum(count**2 for term, count in query.items() if term in row) for row in rows]
    assert postings.overlap(terms.from_counts([query])).tolist() == [products, covered]
    ids, counts = terms.to_lists(postings.terms(np.arange(len(rows))))
    assert list(map(dict, map(zip, ids.to_pylist(), counts.to_pylist()))) == rows
