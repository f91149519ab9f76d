from datetime import date
from functools import partial
from tempfile import TemporaryDirectory

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from corpus import batches
from corpus.batches import BatchWriter, Pack, current_versions
from corpus.digests import sha256
from corpus.records import Media, Post, url_id
from corpus.reports import add_batch, adding_batches
from corpus.workspace import Workspace
from tests.parts import stored_posts


def post(name, text="", blob=None):
    media = (Media(sha256(blob), "somewhere"),) if blob else ()
    return Post("site", f"http://site/{name}", texts=(text,), media=media)


def open_writer(writer):
    known = current_versions(writer.workspace.batches, writer.snapshot.batches)
    return BatchWriter(writer.workspace.batches, known, partial(add_batch, writer))


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["old", "new", None]), st.booleans()))
)
@example([("a", "old", True), ("a", "new", True), ("a", "old", True)])
def test_the_current_posts_are_those_last_written(changes):
    with TemporaryDirectory() as folder, Workspace(folder).writing() as writer:
        batch_writer, expected = open_writer(writer), {}
        for name, text, then_flush in changes:
            if text:
                batch_writer.add(post(name, text), {})
                expected[name] = post(name, text)
            else:
                batch_writer.remove(post(name).id)
                expected.pop(name, None)
            if then_flush:
                batch_writer.flush()
        batch_writer.flush()
        assert sorted(stored_posts(writer.workspace), key=lambda p: p.url) == sorted(
            expected.values(), key=lambda p: p.url
        )


def test_every_field_and_medium_comes_back(location):
    workspace = Workspace(location)
    blobs = {sha256(blob): blob for blob in (b"frames", b"sound")}
    media = tuple(
        Media(key, key, kind) for key, kind in zip(blobs, ("video", "audio"), strict=True)
    )
    full = Post(
        "s",
        "http://s/1",
        ("http://s/2",),
        "题",
        ("一", "二"),
        media,
        "人",
        date(2026, 1, 2),
        "类",
        "val",
    )
    with workspace.writing() as writer:
        batch_writer = open_writer(writer)
        batch_writer.add(full, blobs)
        batch_writer.flush()
    assert stored_posts(workspace) == [full]
    assert Pack(workspace.batches[workspace.snapshot().batches[0]]).read(blobs) == blobs


def test_batches_are_bounded_and_unchanged_posts_make_none(workspace, monkeypatch):
    monkeypatch.setattr(batches, "MAX_BYTES", 20)
    for _ in range(2):
        with workspace.writing() as writer:
            batch_writer = open_writer(writer)
            for number in range(5):
                blob = bytes([number]) * 10
                batch_writer.add(post(number, blob=blob), {sha256(blob): blob})
            batch_writer.flush()
        assert workspace.snapshot().number == len(workspace.batches.committed()) == 3


def test_ids_and_splits_never_move():
    assert (
        url_id("https://example.edu/a")
        == url_id("http://example.edu/a")
        == "57fef62cb209fd38461375cf746c9a7e"
    )
    splits = [post(number).assigned_split for number in range(2000)]
    assert [round(splits.count(name) / 200) for name in ("train", "val", "test")] == [8, 1, 1]
    assert Post("s", title="t", split="test").assigned_split == "test"
    assert (
        Post("here", title="t").id
        == Post("there", title="t").id
        == "261595d1d3afce1731cbc1c8f49e063b"
    )


def test_a_large_workspace_publishes_several_batches_at_once_and_loses_none(workspace):
    earlier, new = (tuple(f"{start}{n}" for n in range(1000)) for start in ("old", "new"))
    with workspace.writing() as writer:
        add_batch(writer, *earlier)
        with pytest.raises(KeyboardInterrupt), adding_batches(writer) as add:
            for name in (*new[:21], earlier[0]):
                add(name)
            raise KeyboardInterrupt
    snapshot = workspace.snapshot()
    assert (snapshot.batches, snapshot.number) == ((*earlier[1:], *new[:21], earlier[0]), 6)


def test_a_batch_that_is_committed_apart_can_be_read_at_once(workspace, monkeypatch):
    monkeypatch.setattr(batches, "MAX_POSTS", 1)
    with workspace.writing() as writer, (batch_writer := open_writer(writer)).committing_apart():
        for blob in (b"one", b"two"):
            batch_writer.add(new := post(blob.decode(), blob=blob), {sha256(blob): blob})
            assert batch_writer.stored_media(new.id, [sha256(blob)]) == {sha256(blob): blob}
    assert len(workspace.snapshot().batches) == 2


@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_commit_that_fails_apart_is_raised_and_none_follows_it(workspace, monkeypatch, names):
    monkeypatch.setattr(batches, "MAX_POSTS", 1)
    batch_writer = BatchWriter(workspace.batches, {}, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError), batch_writer.committing_apart():
        for name in names:
            batch_writer.add(post(name), {})
    assert len(workspace.batches.committed()) == 1
