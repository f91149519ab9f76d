from datetime import date

import pytest

from corpus.errors import InputError
from corpus.rewriting import SMALL_BATCHES
from retrieval.layout import SMALL_SEGMENTS
from tests.parts import backfill, captioned, changed, run_steps, searchable, write_table


def dated(years):
    return [{"image": year, "title": str(year), "published": f"{year}-06-01"} for year in years]


def titles(workspace, settings):
    return sorted(hit.title for hit in searchable(workspace, settings) if hit.title)


@pytest.fixture
def live(workspace, settings, tmp_path):
    run_steps(workspace, settings, [write_table(tmp_path / "first.csv", captioned(range(3)))])
    return workspace.snapshot().live


def take_in(workspace, settings, path, rows):
    run_steps(workspace, settings, [write_table(path, rows)], names=["import_"])
    return workspace.snapshot().batches[-1]


def test_a_period_adds_just_its_posts_and_trains_nothing(workspace, settings, live, tmp_path):
    take_in(
        workspace, settings, tmp_path / "t.csv", [*dated(range(2018, 2024)), {"title": "undated"}]
    )
    period = {"since": date(2019, 6, 1), "until": date(2020, 6, 1)}
    done = backfill(workspace, settings, **period)
    assert titles(workspace, settings) == ["2019", "2020"]
    assert [tally.posts for tally in done.steps.values()] == [2, 2, 2]
    assert not any(tally.made for tally in backfill(workspace, settings, **period).steps.values())

    backfill(workspace, settings)
    assert titles(workspace, settings) == [*map(str, range(2018, 2024)), "undated"]
    assert workspace.models.committed() == {live.model}


def test_a_batch_is_added_by_the_start_of_its_id(workspace, settings, live, tmp_path):
    take_in(workspace, settings, tmp_path / "a.csv", dated([2001]))
    batch = take_in(workspace, settings, tmp_path / "b.csv", dated([2002]))
    backfill(workspace, settings, batches=[batch[:8]])
    assert titles(workspace, settings) == ["2002"]
    with pytest.raises(InputError, match="not one batch"):
        backfill(workspace, settings, batches=["xyz"])


def test_it_keeps_the_live_model_when_a_newer_one_is_waiting(workspace, settings, live, tmp_path):
    run_steps(workspace, changed(settings, "train", seed=1), names=["train"])
    take_in(workspace, settings, tmp_path / "t.csv", dated([2001]))
    backfill(workspace, settings)
    assert workspace.snapshot().live.model == live.model != workspace.snapshot().accepted


def test_it_refuses_settings_that_would_rebuild_everything(workspace, settings, live):
    with pytest.raises(InputError, match=r"shards\.quality changed from 95 to 80"):
        backfill(workspace, changed(settings, "shards", quality=80))


def test_many_nights_leave_few_units_and_encode_nothing_twice(workspace, settings, live, tmp_path):
    for year in range(2000, 2020):
        take_in(workspace, settings, tmp_path / f"{year}.csv", dated([year]))
        backfill(workspace, settings)
        snapshot = workspace.snapshot()
        assert len(workspace.batches.committed()) == len(snapshot.batches) < SMALL_BATCHES
        assert (
            len(workspace.indexes[snapshot.live.index].manifest.details["segments"])
            <= SMALL_SEGMENTS
        )
    assert titles(workspace, settings) == list(map(str, range(2000, 2020)))
    (model,) = workspace.store.list("features")
    units = type(workspace.batches)(workspace.store, f"features/{model}")
    assert sum(units[name].manifest.counts["entries"] for name in units.committed()) == 2 * 23 + 1
