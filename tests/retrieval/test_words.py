import shutil
from pathlib import Path

import opencc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.dictionary import ENTRIES, load_dictionary
from corpus.errors import InputError
from corpus.garbage import collect_garbage
from corpus.marks import Marks
from corpus.records import Post, Text
from corpus.spelling import unify
from corpus.verification import verify
from corpus.words import segment
from corpus.workspace import Workspace
from retrieval.request import Request
from retrieval.search import Searcher
from retrieval.upkeep import roll_back
from tests.operations.test_dry_run import assert_comes_true, planned
from tests.parts import captioned, changed, run_steps, write_table
from tuwen.status import read_status

SIMPLIFIED = "台湾学者看着里面的卫星，讲AI与计算机2026"
TERM = "图文检索器"


def hits(workspace, settings, query):
    found = next(Searcher(workspace, settings).by_texts([query], Request(find="posts")))
    return [(hit.excerpt, hit.score) for hit in found]


def words(text, dictionary=""):
    return segment(Text("", text), dictionary).words


@pytest.mark.parametrize(
    "text",
    ["臺灣學者看著裡面的衛星，講ＡＩ與計算機２０２６", "台灣學者看着裏面的衞星，講AI與計算機2026"],
)
def test_traditional_text_has_the_terms_of_its_simplified_form(text):
    assert segment(Text("", text)).terms == segment(Text("", SIMPLIFIED)).terms


def test_simplified_words_stay_as_they_are():
    assert words("乾隆的著作是什么") == ["乾隆", "的", "著作", "是", "什么"]


@given(st.text(st.characters(min_codepoint=0x4E00, max_codepoint=0x9FA5), max_size=200))
def test_a_character_and_its_simplified_form_are_one(text):
    simplified = "".join(map(opencc.OpenCC("t2s").convert, text))
    assert unify(text) == unify(simplified) == unify(unify(text))


def test_either_script_finds_the_other_and_is_shown_as_written(workspace, settings, tmp_path):
    rows = [*captioned(range(8)), {"text": "學術報告會"}, {"text": "红色图片年鉴"}]
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)])
    for one, other, shown in (
        ("学术报告会", "學術報告會", "學術報告會"),
        ("红色年鉴", "紅色年鑑", "红色图片年鉴"),
    ):
        found = hits(workspace, settings, one)
        assert (found[0][0], found) == (shown, hits(workspace, settings, other))


@pytest.mark.parametrize(("given", "written"), [("陆听荷", "陸聽荷"), ("陸聽荷", "陆听荷")])
def test_forgetting_takes_either_script(given, written):
    assert Marks.naming(phrases=[given]).censor(Post("s", texts=(f"授予{written}",))) is None
    by_author = Marks.naming(authors=[given])
    assert by_author.censor(Post("s", author=f"記者{written}、林小滿")) is None
    assert by_author.censor(Post("s", author="林小滿")) is not None


def test_a_dictionary_is_read_as_people_save_it(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("\ufeff圖文檢索器\t20\tNZ\r\n\r\n  Ｃ＋＋之父 \r\n杭研 0\r\n".encode())
    dictionary = load_dictionary(path)
    assert dictionary == f"{TERM} 20\nc++之父\n杭研 0"
    assert words(f"{TERM}和C++之父", dictionary) == [TERM, "和", "c++之父"]
    assert "杭研" not in words("来到了网易杭研大厦", dictionary)
    assert "杭研" in words("来到了网易杭研大厦") and TERM not in words(TERM)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("图文".encode("gbk"), "not UTF-8"),
        ("图文".encode("utf-16"), "not UTF-8"),
        ("图文\n检索 3.5 n".encode(), "line 2"),
        ("图文,3,n".encode(), "line 1"),
    ],
)
def test_a_bad_dictionary_is_refused_with_its_cause(tmp_path, content, cause):
    if content:
        (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"words.dictionary: .*words.txt.*{cause}"):
        load_dictionary(tmp_path / "words.txt")


def test_queries_are_cut_by_the_dictionary_that_cut_their_index(workspace, settings, tmp_path):
    path = tmp_path / "words.txt"
    path.write_text(TERM, "utf-8")
    settings = changed(settings, "words", dictionary=path)
    table = write_table(tmp_path / "t.csv", [*captioned(range(8)), {"text": TERM}])
    run_steps(workspace, settings, [table])
    first = hits(workspace, settings, TERM)

    path.write_text("文检索 99999", "utf-8")
    assert read_status(workspace, settings).stale == ["words.dictionary changed"]
    steps = planned(workspace, settings)
    assert [work.why for work in steps["prepare"].units] == ["words.dictionary changed"]
    assert hits(workspace, settings, TERM) == first
    assert_comes_true(steps, workspace, lambda: run_steps(workspace, settings))
    assert hits(workspace, settings, TERM)[0][0] == TERM

    path.unlink()
    with workspace.writing() as writer:
        collect_garbage(writer, spare_unfinished=False)
        roll_back(writer, settings.backbone)
    moved = Workspace(shutil.move(workspace.location, str(tmp_path / "moved")))
    assert hits(moved, settings, TERM) == first


def test_a_damaged_dictionary_is_remade_from_the_file(workspace, settings, tmp_path):
    (tmp_path / "words.txt").write_text(TERM, "utf-8")
    settings = changed(settings, "words", dictionary=tmp_path / "words.txt")
    run_steps(
        workspace, settings, [write_table(tmp_path / "t.csv", [{"text": TERM}, {"text": "图"}])]
    )
    before = hits(workspace, settings, TERM)
    Path(workspace.dictionaries[workspace.snapshot().recipe.dictionary].url(ENTRIES)).write_text(
        "x"
    )
    assert len(verify(workspace).damaged) == 1
    run_steps(workspace, settings)
    assert (verify(workspace).damaged, hits(workspace, settings, TERM)) == ([], before)
