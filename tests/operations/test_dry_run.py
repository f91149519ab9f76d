from datetime import date

import pytest

from corpus.selection import Selection
from flows.planning import plan
from tests.parts import backfill, captioned, changed, checksums, run_steps, write_table


def planned(workspace, settings, targets=(), flow="run", **selection):
    before = checksums(workspace.location)
    settings = settings.with_targets(list(map(str, targets)))
    steps = plan(flow, workspace, settings, False, Selection(**selection))
    assert checksums(workspace.location) == before
    return steps


def units(workspace):
    kinds = ("batches", "shards", "models", "vectors", "segments", "indexes")
    return {f"{kind}/{name}" for kind in kinds for name in getattr(workspace, kind).committed()}


def assert_comes_true(steps, workspace, action):
    before = units(workspace)
    action()
    made = units(workspace) - before
    foretold = [work.unit for step in steps.values() for work in step.units]
    assert sorted(unit.partition("/")[0] for unit in foretold) == sorted(
        unit.partition("/")[0] for unit in made
    )
    assert {unit for unit in foretold if not unit.endswith("/new")} <= made


@pytest.fixture
def table(workspace, settings, tmp_path):
    table = write_table(tmp_path / "t.csv", captioned(range(10)))
    steps = planned(workspace, settings, [table])
    assert_comes_true(steps, workspace, lambda: run_steps(workspace, settings, [table]))
    return table


@pytest.mark.parametrize(
    ("section", "change", "redone", "why"),
    [
        ("crawl", {"delay": 3}, [], ""),
        ("beam", {"workers": 2}, [], ""),
        ("train", {"checkpoint_interval": 1}, [], ""),
        ("train", {"seed": 1}, ["train", "embed", "index"], "train.seed changed from 0 to 1"),
        (
            "shards",
            {"quality": 80},
            ["prepare", "train", "embed", "index"],
            "shards.quality changed from 95 to 80",
        ),
    ],
)
def test_a_changed_setting_redoes_just_what_it_affects(
    workspace, settings, table, section, change, redone, why
):
    settings = changed(settings, section, **change)
    steps = planned(workspace, settings, [table])
    assert [name for name, step in steps.items() if step.made] == redone
    assert [steps[name].units[0].why for name in redone[:1]] == [why] * bool(why)
    assert_comes_true(steps, workspace, lambda: run_steps(workspace, settings, [table]))


@pytest.mark.parametrize(("count", "trains"), [(11, False), (12, True)])
def test_new_rows_are_foreseen(workspace, settings, table, count, trains):
    write_table(table, captioned(range(count)))
    steps = planned(workspace, settings, [table])
    assert [work.why for work in steps["train"].units] == [
        "the pairs have grown from 10 to 12"
    ] * trains
    assert_comes_true(steps, workspace, lambda: run_steps(workspace, settings, [table]))


def test_a_backfill_and_a_single_step_are_foreseen(workspace, settings, table):
    rows = [{"image": 20, "title": "新", "published": "2020-01-01"}]
    run_steps(workspace, settings, [write_table(table.with_stem("more"), rows)], names=["import_"])
    assert planned(workspace, settings, flow="train")["train"].made == 0
    assert not any(
        s.made
        for s in planned(workspace, settings, flow="backfill", since=date(2021, 1, 1)).values()
    )
    assert_comes_true(
        planned(workspace, settings, flow="backfill"),
        workspace,
        lambda: backfill(workspace, settings),
    )
    assert planned(workspace, settings, flow="train")["train"].made == 1


def test_a_crawl_is_described_without_a_request(workspace, settings, site):
    site.add_posts(range(3))
    run_steps(workspace, settings, [site.url], names=["crawl"])
    site.requests.clear()
    assert "5 known ones" in planned(workspace, settings, [site.url], "crawl")["crawl"].notes[0]
    assert site.requests == []
