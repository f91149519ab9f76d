import subprocess
from datetime import date

import pytest
import webdataset

from corpus.errors import InputError
from tests.parts import checksums, run_steps, write_table
from tuwen.export_shards import Choice, export_shards


def rows(years, text="原文"):
    return [
        {
            "image": year,
            "url": f"http://s/{year}",
            "text": f"{text}{year}",
            "published": f"{year}-01-01",
            "split": "test" if year % 2 else "train",
        }
        for year in years
    ]


def read(folder):
    return list(
        webdataset.WebDataset(sorted(map(str, folder.glob("*.tar"))), shardshuffle=False).decode(
            "pil"
        )
    )


@pytest.fixture
def table(workspace, settings, tmp_path):
    table = write_table(tmp_path / "a|<b>.csv", rows(range(2020, 2025)))
    other = write_table(tmp_path / "other.csv", rows([1999]))
    run_steps(workspace, settings, [table, other], names=["import_", "prepare"])
    return table


def test_it_holds_each_current_post_once_with_checksums_and_a_card(
    workspace, settings, table, tmp_path, monkeypatch
):
    monkeypatch.setattr("tuwen.export_shards.SAMPLES_PER_SHARD", 2)
    write_table(table, rows([2020], "更正"))
    run_steps(workspace, settings, [table], names=["import_", "prepare"])
    folder, again = tmp_path / "out", tmp_path / "again"
    done = export_shards(workspace, settings, Choice(), folder)
    assert done.shards == [
        "test-000000.tar",
        "test-000001.tar",
        "train-000000.tar",
        "train-000001.tar",
    ]
    samples = read(folder)
    assert {sample["txt"] for sample in samples} == {
        "更正2020",
        *(f"原文{y}" for y in (1999, 2021, 2022, 2023, 2024)),
    }
    assert [sample["jpg"].size for sample in samples] == [(160, 120)] * 6
    assert subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=folder).returncode == 0
    card = (folder / "README.md").read_text()
    assert "6 samples from 6 posts" in card
    assert "<b>" not in card
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in folder.iterdir())
    export_shards(workspace, settings, Choice(), again)
    assert sorted(checksums(again).values()) == sorted(checksums(folder).values())


def test_source_period_and_split_choose_the_posts(workspace, settings, table, tmp_path):
    choice = Choice(sources=[str(table)], until=date(2022, 1, 1), splits=["test"])
    export_shards(workspace, settings, choice, tmp_path / "out")
    assert [sample["txt"] for sample in read(tmp_path / "out")] == ["原文2021"]


def test_an_outdated_version_is_not_exported_before_its_edit_is_prepared(
    workspace, settings, table, tmp_path
):
    run_steps(workspace, settings, [write_table(table, rows([2020], "更正"))], names=["import_"])
    done = export_shards(workspace, settings, Choice(), tmp_path / "out")
    assert (done.samples, done.unprepared_posts) == (5, 1)


@pytest.mark.parametrize(
    ("choice", "folder", "cause"),
    [
        (Choice(), "workspace", "never overwritten"),
        (Choice(sources=["typo"]), "out", "no post is from"),
        (Choice(since=date(2030, 1, 1)), "out", "no prepared post"),
    ],
)
def test_a_refusal_leaves_nothing_behind(
    workspace, settings, table, tmp_path, choice, folder, cause
):
    before = set(tmp_path.iterdir())
    with pytest.raises(InputError, match=cause):
        export_shards(workspace, settings, choice, tmp_path / folder)
    assert set(tmp_path.iterdir()) == before
