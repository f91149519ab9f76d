import json
import os
import shutil
from datetime import date

import pytest

from corpus.digests import sha256
from corpus.reports import read_standings
from corpus.settings import Settings
from pipelines.importing import files
from pipelines.importing.step import import_sources
from tests.parts import captioned, picture, stored_posts, write_table

CLEAN = 'image,text,published\nimg/一.jpg,"红色, 的车",2026-01-02\n,只有文字,\n'


def run_import(workspace, path, encoding=None):
    with workspace.writing() as writer:
        return import_sources(writer, Settings().with_targets([str(path)], encoding).sources)


def contents(workspace):
    return sorted(
        (p.texts, [m.sha256 for m in p.media], p.published) for p in stored_posts(workspace)
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data" / "img").mkdir(parents=True)
    (tmp_path / "data" / "img" / "一.jpg").write_bytes(picture(1))
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("clean.csv", CLEAN, None),
        (
            "excel.CSV",
            "\ufeff" + CLEAN.replace("\n", "\r\n").replace("/", "\\").replace("-0", "/"),
            None,
        ),
        ("mac.csv", CLEAN.replace("\n", "\r"), None),
        (
            "europe.csv",
            "sep=;\n Image ;TEXT;Published;\nimg/一.jpg;红色, 的车;2026年1月2日;\n;;;\n\n;只有文字",
            None,
        ),
        ("titled.csv", f"图片清单,,\n\n{CLEAN}image,text,published\n", None),
        (
            "tabs.tsv",
            "image\ttext\tpublished\nimg/一.jpg\t红色, 的车\t20260102\n\t只有文字\t\n",
            None,
        ),
        ("gbk.csv", CLEAN, "gb18030"),
        (
            "rows.jsonl",
            '{"image": "img/一.jpg", "Text": ["红色, 的车"], "published": "2026-01-02T08:00:00"}\n\n{"text": "只有文字", "image": null}',
            None,
        ),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_posts(workspace, folder, name, text, encoding):
    (folder / name).write_bytes(text.encode(encoding or "utf-8"))
    assert run_import(workspace, folder / name, encoding).tally.set_aside == 0
    assert contents(workspace) == [
        (("只有文字",), [], None),
        (("红色, 的车",), [sha256(picture(1))], date(2026, 1, 2)),
    ]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", CLEAN.encode("gbk"), "--encoding"),
        ("a.csv", b"one,two\na,b", "no header line"),
        ("a.csv", b"text,title\nfine,fine\nred, fast,car", "row 3 has 3 cells"),
        ("a.csv", b'text\nfine\n"never closed\nswallowed', "row 3"),
        ("a.csv", b"image\nnone.jpg", 'row 2: image "none.jpg" not found'),
        ("a.jsonl", b'{"text": "fine"}\n{"text": ', "row 2 is not JSON"),
        ("a.docx", b"", "cannot be imported"),
    ],
)
def test_a_faulty_table_names_the_cause_and_imports_nothing(workspace, folder, name, data, cause):
    (folder / name).write_bytes(data)
    assert cause in run_import(workspace, folder / name).reports[0].error
    assert stored_posts(workspace) == []


def test_bad_rows_are_set_aside_by_number(workspace, folder):
    (folder / "junk.jpg").write_text("junk")
    rows = [
        {"image": 1},
        {"image": "a/3.jpg"},
        {"image": "junk.jpg"},
        {"text": "a", "split": "x"},
        {"text": "a", "published": "01/02/2024"},
    ]
    (report,) = run_import(workspace, write_table(folder / "t.csv", rows)).reports
    assert report.posts == 1
    causes = [
        'row 3: image "a/3.jpg" not found',
        'row 4: image "junk.jpg": not an image',
        "row 5: split",
        "row 6: published",
    ]
    assert all(
        cause in record.reason for cause, record in zip(causes, report.set_aside, strict=True)
    )


def test_rows_of_one_image_or_one_url_are_one_post(workspace, folder):
    rows = [
        {"image": 1, "text": "甲", "split": "test"},
        {"image": 2, "text": "丙", "url": "http://s/p"},
        {"image": 1, "text": "乙", "split": "Test"},
        {"image": 3, "text": "丙", "url": "http://s/p", "title": "题"},
    ]
    run_import(workspace, write_table(folder / "t.csv", rows))
    found = {
        (post.title, post.texts, len(post.media), post.split) for post in stored_posts(workspace)
    }
    assert found == {("", ("甲", "乙"), 1, "test"), ("题", ("丙",), 2, None)}


def test_a_folder_gives_a_post_for_each_distinct_image(workspace, folder):
    for name, seed in {"copy.JPG": 1, "b.png": 2, "._b.png": 3, "notes.txt": 4}.items():
        (folder / name).write_bytes(picture(seed))
    run_import(workspace, folder)
    assert contents(workspace) == sorted(((), [sha256(picture(n))], None) for n in (1, 2))


def test_importing_again_or_from_elsewhere_makes_nothing(workspace, folder, tmp_path):
    run_import(workspace, write_table(folder / "t.csv", captioned(range(3))))
    assert run_import(workspace, folder / "t.csv").tally.made == 0
    assert (
        run_import(workspace, shutil.copytree(folder, tmp_path / "moved") / "t.csv").tally.made == 0
    )


def test_a_moved_folder_gets_its_new_paths(workspace, folder, tmp_path):
    run_import(workspace, folder)
    run_import(workspace, folder.rename(tmp_path / "moved"))
    assert [post.media[0].url for post in stored_posts(workspace)] == [
        str(tmp_path / "moved/img/一.jpg")
    ]


def test_a_mistyped_path_is_reported_but_not_remembered(workspace, folder):
    assert "does not exist" in run_import(workspace, folder / "none.csv").reports[0].error
    assert read_standings(workspace) == []


def test_an_edited_caption_replaces_its_post_and_absent_rows_stay(workspace, folder):
    run_import(
        workspace,
        write_table(folder / "t.csv", [{"image": 1, "text": "错"}, {"image": 2, "text": "旧"}]),
    )
    run_import(workspace, write_table(folder / "t.csv", [{"image": 1, "text": "对"}]))
    assert {post.texts for post in stored_posts(workspace)} == {("对",), ("旧",)}


def test_half_an_emoji_does_not_stop_an_import(workspace, folder):
    (folder / "t.jsonl").write_text(json.dumps({"text": "好\ud83d"}))
    run_import(workspace, folder / "t.jsonl")
    assert contents(workspace) == [(("好\\ud83d",), [], None)]


def test_what_pandas_writes_for_missing_and_whole_numbers_is_understood(workspace, folder):
    (folder / "t.jsonl").write_text('{"text": "a", "image": NaN, "label": 1.0}')
    run_import(workspace, folder / "t.jsonl")
    assert [(post.media, post.label) for post in stored_posts(workspace)] == [((), "1")]


def test_file_names_unzipped_as_gbk_do_not_stop_an_import(workspace, folder):
    (folder / os.fsdecode("海报.jpg".encode("gbk"))).write_bytes(picture(2))
    (folder / os.fsdecode("坏的.jpg".encode("gbk"))).write_bytes(b"junk")
    (report,) = run_import(workspace, folder).reports
    assert (report.posts, len(report.set_aside), len(stored_posts(workspace))) == (2, 1, 2)


@pytest.mark.parametrize("grain", [0, 10**12], ids=["old files", "new files"])
def test_a_file_that_changes_during_an_import_is_not_stored_under_its_old_checksum(
    workspace, tmp_path, monkeypatch, grain
):
    monkeypatch.setattr(files, "TIME_GRAIN_NS", grain)
    table, save = write_table(tmp_path / "t.csv", captioned([1])), files.FileChecksums.save

    def changing_once_all_is_hashed(checksums):
        (tmp_path / "1.jpg").write_bytes(picture(2))
        save(checksums)

    with monkeypatch.context() as patch:
        patch.setattr(files.FileChecksums, "save", changing_once_all_is_hashed)
        (source,) = run_import(workspace, table).reports
    assert "1.jpg changed during the import" in source.error
    run_import(workspace, table)
    assert [post.media[0].sha256 for post in stored_posts(workspace)] == [sha256(picture(2))]
