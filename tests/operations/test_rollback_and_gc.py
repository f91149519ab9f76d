import os
from pathlib import Path

import pytest

from corpus.errors import InputError, WorkspaceError
from corpus.garbage import collect_garbage, find_garbage
from corpus.settings import BackboneSettings
from corpus.verification import verify
from corpus.workspace import Workspace, Writer
from retrieval.upkeep import roll_back
from tests.parts import captioned, changed, checksums, run_steps, searchable, write_table


def gc(workspace):
    with workspace.writing() as writer:
        return collect_garbage(writer)


def back(workspace):
    with workspace.writing() as writer:
        return roll_back(writer, BackboneSettings())


def retrained(workspace, settings, seed):
    settings = changed(settings, "train", seed=seed)
    run_steps(workspace, settings)
    return settings


@pytest.fixture
def built(workspace, settings, tmp_path):
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", captioned(range(5)))])
    return workspace


def test_a_rolled_back_model_returns_only_when_it_is_promoted(built, settings, tmp_path):
    first, hits = built.snapshot().live, searchable(built, settings)
    run_steps(built, settings, [write_table(tmp_path / "t.csv", captioned(range(9)))])
    second = built.snapshot().live
    gc(built)
    assert back(built) == first
    assert searchable(built, settings) == hits
    with pytest.raises(InputError, match="no earlier model"):
        back(built)

    run_steps(built, settings)
    run_steps(built, settings, names=["train", "embed", "index"])
    assert (built.snapshot().live.model, len(searchable(built, settings))) == (first.model, 9)
    run_steps(built, settings, names=["train", "embed", "index"], train={"promote": True})
    assert built.snapshot().live == second


def test_a_rollback_does_not_bring_back_a_removed_post(workspace, settings, site):
    site.add_posts(range(12))
    run_steps(workspace, settings, [site.url])
    del site.pages["/post/3"]
    run_steps(workspace, changed(settings, "train", seed=1), [site.url])
    back(workspace)
    assert len(searchable(workspace, settings)) == 11


def test_a_rollback_does_not_bring_back_what_an_edit_took_out(workspace, settings, tmp_path):
    rows = [row | {"url": f"http://a.edu/{row['image']}"} for row in captioned(range(4))]
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)])
    rows[0]["text"] = "已更正"
    run_steps(
        workspace, changed(settings, "train", seed=1), [write_table(tmp_path / "t.csv", rows)]
    )
    back(workspace)
    assert {hit.excerpt[-1] for hit in searchable(workspace, settings)} == set("123")


def test_an_index_is_never_searched_with_another_models_queries(built, settings):
    retrained(built, settings, 1)
    with built.writing() as writer:
        live, old = writer.snapshot.live, writer.snapshot.rollback
        writer.publish(live=live.model_copy(update={"index": old.index}))
    with pytest.raises(WorkspaceError, match="was not made with"):
        searchable(built, settings)


def test_gc_leaves_the_live_model_and_the_rollback_target(location, settings, tmp_path):
    workspace = Workspace(location)
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", captioned(range(5)))])
    oldest = workspace.snapshot().live
    for seed in (1, 2):
        settings = retrained(workspace, settings, seed)
    planned = find_garbage(workspace)
    assert gc(workspace) == planned
    assert {f"models/{oldest.model}", f"indexes/{oldest.index}"} <= set(planned.units)
    assert not list(workspace.store.walk(f"models/{oldest.model}"))
    assert verify(workspace).damaged == []
    assert not any(tally.made for tally in run_steps(workspace, settings).steps.values())
    back(workspace)
    assert len(searchable(workspace, settings)) == 5


def test_gc_leaves_what_is_being_read(built, settings):
    with built.reading() as served:
        retrained(built, settings, 1)
        retrained(built, settings, 2)
        gc(built)
        assert served.live.model in built.models
        assert served.live.index in built.indexes
    gc(built)
    assert served.live.model not in built.models


def test_gc_leaves_a_killed_runs_work_and_takes_it_once_it_is_passed_over(built, settings):
    built.shards.commit("unpublished", {"a.bin": b"1"})
    built.store.put("shards/half/a.bin", b"1")
    built.store.put("shards/.old.draft", b"1")
    built.series("journals", "site").append({"a.bin": b"1"})
    (Path(built.location) / "notes.txt").write_text("the user's")
    os.utime(built.store.url("shards/.old.draft"), (0, 0))
    before = checksums(built.location)
    gc(built)
    assert [path.name for path in before.keys() - checksums(built.location).keys()] == [
        ".old.draft"
    ]
    retrained(built, settings, 1)
    assert set(gc(built).units) == {"shards/unpublished", "shards/half"}


def test_a_writer_that_lost_its_lease_deletes_nothing(built):
    with pytest.raises(WorkspaceError, match="another writer"):
        collect_garbage(Writer(built, "lapsed"))
