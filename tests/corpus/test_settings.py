import re
from pathlib import Path

import pytest

from corpus.errors import InputError
from corpus.settings import Settings, load_settings
from scripts import settings_page


def load(tmp_path, toml, *flags):
    (tmp_path / "tuwen.toml").write_bytes(toml.encode())
    return load_settings(tmp_path / "tuwen.toml", flags)


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TUWEN_TRAIN__EPOCHS", "2")
    monkeypatch.setenv("TUWEN_TRAIN__BATCH_SIZE", "20")
    train = load(tmp_path, "[train]\nseed=1\nepochs=1\nbatch_size=10", "train.batch_size=30").train
    assert (train.seed, train.epochs, train.batch_size) == (1, 2, 30)


def test_a_file_from_notepad_is_read_and_its_paths_follow_it(tmp_path):
    settings = load(
        tmp_path, '\ufeff[ocr]\r\nmodel_dir="w"\r\n[[sources]]\r\nname="表"\r\npath="a.csv"'
    )
    assert (settings.ocr.model_dir, settings.sources[0].path) == (
        tmp_path / "w",
        tmp_path / "a.csv",
    )


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[crawl]\ndely=1", 'unknown setting "crawl.dely"; did you mean "crawl.delay"'),
        ("[trian]\nepochs=1", 'did you mean "train.epochs"'),
        ("model_dir='x'", 'did you mean "ocr.model_dir"'),
        ("[[sources]]\nname='a'\nurl='http://a/'", 'did you mean "sources.urls"'),
        ("[crawl]\ndelay=-1", "crawl.delay: Input should be greater than or equal to 0 (got -1)"),
        ("[train]\nmethod='magic'", "'adapter'"),
        ("[[sources]]\nname='a'", "either `urls` or `path`"),
        ("[[sources]]\nname='a'\nurls=['ftp://a']", "not an http(s) URL"),
        ("[[sources]]\nname='a'\nurls=['http://a']\nexclude=['(']", "regular expression"),
        ("[[sources]]\nname='a'\npath='x'\n" * 2, 'two sources are named "a"'),
        ("[[sources]]\nname='a'\npath='http://a/get?id=1'", "must end in .csv"),
        ("[crawl", "cannot read the settings"),
    ],
)
def test_a_wrong_setting_is_explained(tmp_path, toml, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(tmp_path, toml)


def test_a_misspelt_variable_is_an_error(monkeypatch):
    monkeypatch.setenv("TUWEN_OCR__ENABLE", "false")
    with pytest.raises(InputError, match=r"ocr\.enabled"):
        load_settings()


def test_targets_are_source_names_urls_or_paths(tmp_path):
    settings = load(tmp_path, "[[sources]]\nname='cs'\nurls=['http://cs/']\ndelay=5")
    assert settings.with_targets([]) == settings
    named, site, table = settings.with_targets(["cs", "https://b.edu/news/", "a.csv", "cs"]).sources
    assert (named.delay, site.name, table.path) == (5, "b.edu/news", Path.cwd() / "a.csv")


def test_a_configured_url_keeps_its_sources_rules(tmp_path):
    settings = load(tmp_path, "[[sources]]\nname='cs'\nurls=['http://cs/']\ndelay=5")
    assert settings.with_targets(["http://cs"]).sources == settings.sources


def test_the_url_of_a_file_is_imported_and_any_other_is_crawled(tmp_path):
    url = "https://b.edu/a.CSV?token=hunter2"
    table, site = Settings().with_targets([url, "https://b.tar/?a=b.csv"]).sources
    assert (table.path, table.urls, site.path) == (url, (), None)
    assert "hunter2" not in table.name
    assert load(tmp_path, f"[[sources]]\nname='a'\npath='{url}'").source_for(url).name == "a"


@pytest.mark.parametrize("path", ["", "a.csv"])
def test_a_password_in_a_url_is_refused_without_being_repeated(path):
    with pytest.raises(InputError, match="login") as caught:
        Settings().with_targets([f"https://me:hunter2@example.edu/{path}"])
    assert "hunter2" not in str(caught.value)


def test_the_settings_page_says_what_the_code_says():
    page = settings_page.PAGE.read_text("utf-8")
    assert page == settings_page.updated(page), "run: python -m scripts.settings_page"
    assert "| `train.pool_wait` | `1h` | The time" in page
    assert "| `crawl.delay` | 1, or 0 on loopback | Seconds" in page


def test_defaults_that_are_spelled_out_give_the_same_names():
    defaults = load_settings()
    spelled_out = type(defaults).model_validate_json(defaults.model_dump_json())
    assert repr(spelled_out) == repr(defaults)
