"""What people, spreadsheets and scripts really put in a table. Every number is made up."""

import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus import progress
from pipelines.importing.cells import items_of
from tests.parts import files_holding, stored_posts, write_table
from tests.pipelines.test_import_formats import (
    ONE,
    PAIRS,
    TWO,
    assert_reasons,
    contents,
    run_import,
    write,
    write_book,
    write_tar,
)

ROWS = "\nimg/1.jpg,甲,甲二\nimg/2.jpg,乙,"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data" / "img").mkdir(parents=True)
    for name, data in {"1.jpg": ONE, "2.jpg": TWO}.items():
        (tmp_path / "data" / "img" / name).write_bytes(data)
    return tmp_path / "data"


@pytest.mark.parametrize(
    "header", ["圖片,內容,說明", "图片路径（必填）,正文*,描述：", "Image*,Text (optional),Caption:"]
)
def test_a_header_may_be_traditional_or_marked_like_a_form(workspace, folder, header):
    assert_reasons(run_import(workspace, write(folder / "t.csv", header + ROWS)))
    assert contents(workspace) == PAIRS


def test_full_width_commas_may_separate_the_cells(workspace, folder):
    run_import(workspace, write(folder / "t.csv", f"图片,正文,说明{ROWS}".replace(",", "，")))
    assert contents(workspace) == PAIRS


@pytest.mark.parametrize(
    ("saved", "given"),
    [
        ("utf-16", None),
        ("utf-32", None),
        ("utf-8-sig", "gb18030"),
        ("utf-8", "gb18030"),
        ("gbk", "gb18030"),
    ],
)
def test_a_file_that_shows_its_encoding_is_read_in_it(workspace, folder, saved, given):
    table = write(folder / "t.csv", "image,text\nimg/1.jpg,学术报告", saved)
    tar = write_tar(folder / "t.tar", {"a.jpg": TWO, "a.txt": "学术讲座".encode(saved)})
    for path in (table, tar):
        assert_reasons(run_import(workspace, path, encoding=given))
    assert contents(workspace) == [(("学术报告",), [ONE]), (("学术讲座",), [TWO])]


@pytest.mark.parametrize("none", ["无", "-", "/", "N/A", "NULL", "nan", "\\N"])
def test_a_placeholder_is_no_value_and_joins_no_rows(workspace, folder, none):
    blanks = dict.fromkeys(("url", "author", "published", "split", "video"), none)
    rows = [{"title": "一", "text": none, **blanks}, {"title": "二", "text": "乙", **blanks}]
    assert_reasons(run_import(workspace, write_table(folder / "t.csv", rows)))
    found = {(post.title, post.texts, post.url, post.author) for post in stored_posts(workspace)}
    assert found == {("一", (none,), None, None), ("二", ("乙",), None, None)}


def test_rows_of_one_url_lose_no_title_and_change_no_split(workspace, folder):
    table = "url,title,text,split\nhttp://s,一,甲,\nhttp://s,二,乙,train\nhttp://s,一,丙,test"
    assert_reasons(
        run_import(workspace, write(folder / "t.csv", table)), "row 4: its split is test"
    )
    (post,) = stored_posts(workspace)
    assert (post.title, post.texts, post.split) == ("一", ("甲", "乙", "二"), "train")


def test_a_list_in_a_csv_cell_is_several_captions(workspace, folder):
    rows = [
        {"image": "img/1.jpg", "text": ["甲", "甲二"]},
        {"image": json.dumps(["img/2.jpg"]), "text": json.dumps(["乙"])},
    ]
    run_import(workspace, write_table(folder / "t.csv", rows))
    assert contents(workspace) == PAIRS


@given(st.lists(st.text(), min_size=1))
def test_a_written_list_is_read_back(texts):
    for written in (repr(texts), json.dumps(texts), json.dumps(texts, ensure_ascii=False)):
        assert items_of(written) == texts


@pytest.mark.parametrize("text", ["[1, 2]", "[通知] 甲", "['甲' '乙']", '["甲"]讲座', "['\\x']"])
def test_other_brackets_are_text(text):
    assert items_of(text) == (text,)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_row_with_only_ignored_cells_is_listed_unless_it_is_a_number(workspace, folder, kind):
    rows = [["序号", "正文", "备注"], ["1", "甲", ""], ["2", "", "待补"], ["3", "", ""]]
    if kind == "csv":
        table = write(folder / "t.csv", "\n".join(map(",".join, rows)))
    else:
        table = write_book(folder / "t.xlsx", sheet=rows)
    assert_reasons(run_import(workspace, table), "row 3: it has no image, text or title")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "img/1.jpg,甲\nimg/2.jpg,内容\nimg/1.jpg,丙", "no header line"),
        ("t.csv", "相片集,备注\nimg/1.jpg,甲", "it has: 相片集, 备注"),
        ("t.tsv", 'image\ttext\nimg/1.jpg\t"甲\nimg/2.jpg\t长 5"', "row 2: a cell runs on"),
        ("t.csv", "\n", "is empty"),
        ("t.csv", "PK\x03\x04", "is a workbook"),
        ("t.xls", "", "save it as .xlsx"),
        ("t.json", "[]", "one object on each line"),
    ],
)
def test_a_table_that_would_be_misread_names_the_cause(workspace, folder, name, text, cause):
    assert cause in run_import(workspace, write(folder / name, text)).error
    assert stored_posts(workspace) == []


def test_a_path_is_found_as_windows_and_macos_find_it(workspace, folder):
    (folder / "img" / "2.jpg").rename(folder / "img" / unicodedata.normalize("NFD", "é.jpg"))
    names = ["IMG\\1.JPG", '"img\\1.jpg"', "img/É.jpg", "C:\\img\\1.jpg", "img/1.jpg;img/2.jpg"]
    texts = ["甲", "甲二", "乙", "丙", "丁"]
    rows = [{"image": name, "text": text} for name, text in zip(names, texts, strict=True)]
    write_table(folder / "metadata.csv", rows)
    assert_reasons(run_import(workspace, folder), "Windows drive", "image_1, image_2")
    assert contents(workspace) == PAIRS


def test_a_path_that_fits_two_files_is_not_guessed(workspace, folder):
    (folder / "img" / "1.JPG").write_bytes(TWO)
    table = write(folder / "t.csv", "image\nimg/1.Jpg\nimg/1.JPG")
    assert_reasons(run_import(workspace, table), "row 2")
    assert contents(workspace) == [((), [TWO])]


def test_a_folder_reads_captions_named_in_full_and_says_what_it_left(workspace, folder):
    write(folder / "img" / "1.jpg.txt", "甲")
    write(folder / "img" / "3.svg", "<svg/>")
    notes, watcher = [], progress.Watcher()
    watcher.note = notes.append
    with progress.watched_by(watcher):
        run_import(workspace, folder)
    assert contents(workspace) == [((), [TWO]), (("甲",), [ONE])]
    assert "1 other file(s) were not read, such as img/3.svg" in notes[-1]


def test_numbers_are_masked_before_they_are_stored_and_only_once(workspace, folder):
    numbers = identity, mobile, candidate = "110101199003070011", "13800138000", "2024010203"
    rows = [
        {"title": "准考证号一览", "text": f"张三 {candidate}", "author": f"王 {mobile}"},
        {"title": identity, "image": 1},
        {"image": f"{mobile}.jpg"},
    ]
    table = write_table(folder / "t.csv", rows)
    assert_reasons(run_import(workspace, table), '"***********.jpg" not found')
    assert {(post.title, post.texts, post.author) for post in stored_posts(workspace)} == {
        ("准考证号一览", ("张三 **********",), "王 ***********"),
        ("*" * 18, (), None),
    }
    assert files_holding(workspace, *numbers) == []
    batches = workspace.snapshot().batches
    assert run_import(workspace, table).changed == 0
    assert workspace.snapshot().batches == batches


def test_an_error_quotes_no_number(workspace, folder):
    error = run_import(workspace, write(folder / "t.csv", "张三,13800138000")).error
    assert "张三, ***********" in error
