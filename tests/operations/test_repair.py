from pathlib import Path

import pytest

from corpus.errors import DamagedError, WorkspaceError
from corpus.marks import Marks
from corpus.takedowns import order_takedown
from corpus.verification import verify
from corpus.workspace import Workspace
from tests.parts import (
    Site,
    captioned,
    changed,
    copy_of,
    run_steps,
    searchable,
    stored_posts,
    write_table,
)


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def grow(path):
    path.write_bytes(path.read_bytes() + b" ")


@pytest.fixture(scope="module")
def sound(tmp_path_factory, tiny_flags):
    from corpus.settings import load_settings

    folder, settings = tmp_path_factory.mktemp("sound"), load_settings(flags=tiny_flags)
    with Site() as site:
        site.sends_etags = True
        site.add_posts(range(4))
        sources = [site.url, write_table(folder / "t.csv", captioned(range(10, 14)))]
        workspace = Workspace(str(folder / "workspace"))
        run_steps(workspace, settings, sources)
        yield workspace, sources, searchable(workspace, settings)


@pytest.fixture
def copy(sound, tmp_path):
    return copy_of(sound[0], tmp_path / "copy")


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("batches/*/*.pack", flip),
        ("batches/*/*.pack", Path.unlink),
        ("batches/*/*.pack", grow),
        ("batches/*/*.parquet", flip),
        ("batches/*.json", flip),
        ("shards/*/*.tar", flip),
        ("shards/*.json", Path.unlink),
        ("features/*/*/*.parquet", flip),
        ("models/*/*.safetensors", flip),
        ("vectors/*/*.parquet", flip),
        ("segments/*/*.arrow", Path.unlink),
        ("indexes/*.json", flip),
        ("ledgers/*/*/*", flip),
        ("reports/*/*.json", flip),
    ],
)
def test_verify_finds_damage_and_the_next_run_makes_it_good(sound, copy, settings, pattern, damage):
    original, sources, hits = sound
    assert verify(copy).damaged == []
    for path in Path(copy.location).glob(pattern):
        damage(path)
    assert {item.unit.partition("/")[0] for item in verify(copy).damaged} == {
        pattern.partition("/")[0]
    }
    needs_sources = pattern.startswith(("batches", "ledgers", "reports"))
    run_steps(copy, settings, sources if needs_sources else ())
    assert verify(copy).damaged == []
    assert not copy.noted_damage()
    assert set(stored_posts(copy)) == set(stored_posts(original))
    assert searchable(copy, settings) == hits


@pytest.mark.parametrize("file", ["manifest", "posts.parquet"])
def test_a_batchs_tables_are_mended_without_its_source(sound, copy, settings, file):
    batch = copy.batches[copy.snapshot().batches[0]]
    flip(Path(f"{copy.location}/{batch.folder}.json" if file == "manifest" else batch.url(file)))
    verify(copy)
    run_steps(copy, settings)
    assert stored_posts(copy) == stored_posts(sound[0])
    assert verify(copy).damaged == []


def test_damage_that_a_search_meets_is_repaired_without_verify(sound, copy, settings):
    flip(next(Path(copy.location).glob("segments/*/*.arrow")))
    with pytest.raises(DamagedError, match="next `tuwen run` repairs"):
        searchable(copy, settings)
    run_steps(copy, settings)
    assert searchable(copy, settings) == sound[2]


def test_a_file_that_is_restored_in_time_is_left_alone(sound, copy, settings):
    pack = next(Path(copy.location).glob("batches/*/*.pack"))
    flip(pack)
    verify(copy)
    flip(pack)
    run_steps(copy, settings)
    assert copy.snapshot() == sound[0].snapshot()


def test_the_rollback_target_steps_in_for_a_damaged_model(copy, settings):
    run_steps(copy, changed(settings, "train", seed=1))
    before = copy.snapshot()
    flip(Path(copy.models[before.live.model].url("idf.safetensors")))
    verify(copy)
    run_steps(copy, settings, names=["prepare"])
    assert copy.snapshot().live == before.rollback


def test_a_damaged_takedown_is_never_dropped_silently(copy, settings):
    flip(
        Path(copy.takedowns[order_takedown(copy, Marks.naming(authors=["某人"]))].url("marks.json"))
    )
    verify(copy)
    with pytest.raises(WorkspaceError, match="give its `tuwen forget` again"):
        run_steps(copy, settings)


def test_a_batch_without_a_shard_loses_no_post_with_its_tombstones(copy, settings, tmp_path):
    run_steps(copy, settings, [write_table(tmp_path / "t.csv", captioned([50, 51]))], ["import_"])
    before = stored_posts(copy)
    flip(Path(copy.batches[copy.snapshot().batches[-1]].url("tombstones.parquet")))
    verify(copy)
    run_steps(copy, settings, names=["prepare"])
    assert stored_posts(copy) == before
