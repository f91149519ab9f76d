from collections import Counter
from pathlib import Path

import pytest

from corpus.reports import read_standings
from tests.parts import captioned, files_holding, searchable, stored_posts, tuwen_json, write_table


@pytest.fixture
def ask(workspace, tiny_flags, tmp_path):
    """Gives a command under settings that name these sources."""

    def given(*arguments, rules="", code=0, **places):
        config = tmp_path / "tuwen.toml"
        lines = (
            f"[[sources]]\nname = '{name}'\ndelay = 0\n{rules}\n"
            + (f"path = '{place}'\n" if isinstance(place, Path) else f"urls = ['{place}']\n")
            for name, place in places.items()
        )
        config.write_text("".join(lines))
        options = ("-c", config, "-w", workspace.location)
        return tuwen_json(*arguments, *options, flags=tiny_flags, code=code, here=True)

    return given


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "t.csv", captioned(range(3)))


def owners(workspace):
    return [post.source for post in stored_posts(workspace)]


def test_every_post_follows_whether_its_row_is_kept_edited_or_gone(ask, workspace, settings, table):
    ask("run", table)
    ask("run", old=table)
    assert owners(workspace) == ["old"] * 3
    write_table(table, [*captioned([0]), {"image": 1, "text": "图片 改过"}])
    assert list(ask("run", "--dry-run", new=table)["steps"]) == ["rename"]
    ask("run", new=table)
    assert (
        owners(workspace) == [hit.source for hit in searchable(workspace, settings)] == ["new"] * 3
    )
    assert [standing.report.name for standing in read_standings(workspace)] == ["new"]
    assert not any(step["made"] for step in ask("run", new=table)["steps"].values())


def test_a_site_keeps_its_history_there_and_back(ask, workspace, site):
    site.sends_etags = True
    site.add_posts(range(3))
    ask("crawl", old=site.url)
    site.answers.clear()
    ask("crawl", "--full", new=site.url)
    assert owners(workspace) == ["new"] * 3
    assert {status for path, status in site.answers if path.startswith("/post")} == {304}
    ask("crawl", old=site.url)
    assert owners(workspace) == ["old"] * 3


def test_a_bare_urls_posts_move_to_its_first_name_while_another_source_runs(
    ask, workspace, site, table
):
    site.add_posts(range(3))
    ask("crawl", site.url, "--set", "crawl.delay=0")
    ask("import", "table", news=site.url, table=table)
    assert sorted(owners(workspace)) == ["news"] * 3 + ["table"] * 3


def test_a_forgotten_post_stays_out_when_its_source_is_renamed_and_it_moves(ask, workspace, site):
    site.add_posts(range(3))
    ask("crawl", old=site.url)
    takedown = ask("forget", "--url", f"{site.url}/post/2", old=site.url)["takedown"]
    ask("crawl", new=site.url)
    site.pages["/moved"] = site.pages.pop("/post/2")
    site.list_on_home("/moved")
    ask("crawl", newest=site.url)
    assert owners(workspace) == ["newest"] * 2
    ask("forget", "--lift", takedown, newest=site.url)
    ask("crawl", newest=site.url)
    assert owners(workspace) == ["newest"] * 3


@pytest.mark.parametrize("names", ["ba", "bc", "ca"])
def test_names_may_be_swapped_or_passed_on(ask, workspace, table, tmp_path, names):
    other = write_table(tmp_path / "other.csv", captioned([7]))
    ask("import", a=table, b=other)
    places = dict(zip(names, (table, other), strict=True))
    for name in names:
        if name in "ab":
            refusal = ask("forget", "--source", name, code=2, **places)
            assert "`tuwen run` moves them" in refusal["error"]
    ask("import", **places)
    assert Counter(owners(workspace)) == {names[0]: 3, names[1]: 1}
    assert {one.report.name for one in read_standings(workspace)} == set(names)
    assert "rename" not in ask("import", **places)["steps"]


def test_posts_follow_a_name_that_changes_with_the_columns(ask, workspace, table):
    ask("import", old=table)
    rules = "columns = {label = ''}"
    assert len(ask("forget", "--source", "new", "--dry-run", rules=rules, new=table)["posts"]) == 3
    ask("import", rules=rules, new=table)
    assert owners(workspace) == ["new"] * 3


def test_a_twin_outlasts_the_removal_and_the_takedown_of_another(ask, workspace, table):
    ask("import", first=table, twin=table)
    assert "rename" not in ask("import", twin=table)["steps"]
    ask("forget", "--source", "first", first=table, twin=table)
    write_table(table, captioned([8]))
    ask("import", first=table, twin=table)
    assert owners(workspace) == ["twin"]


def test_neither_a_twin_nor_a_bare_path_takes_a_sources_posts(ask, workspace, table):
    ask("import", first=table, twin=table)
    ask("import", "twin", first=table, twin=table)
    ask("import", table)
    assert owners(workspace) == ["first"] * 3


@pytest.mark.parametrize("name", ["old", "new"])
def test_a_source_is_forgotten_under_either_name_and_stays_out(ask, workspace, table, name):
    ask("import", old=table)
    assert len(ask("forget", "--source", name, new=table)["posts"]) == 3
    write_table(table, captioned(range(4)))
    ask("import", newest=table)
    ask("status", "--check", newest=table)
    assert owners(workspace) == files_holding(workspace, "picture") == []
