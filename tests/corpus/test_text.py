from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.addresses import is_loopback, is_public
from corpus.dates import find_date
from corpus.records import Text
from corpus.words import query_terms, segment


def terms(body, title=""):
    return segment(Text(title, body)).terms


def test_text_is_cut_into_words_without_punctuation():
    assert segment(Text("", "复旦大学举办 AI 讲座！")).words == ["复旦大学", "举办", "ai", "讲座"]


def test_width_and_case_do_not_matter():
    assert terms("ＡＩ２０２６") == terms("ai2026")


def test_a_name_matches_however_it_is_cut():
    assert len(terms("陆听荷").keys() & terms("授予陆听荷同学").keys()) >= 2


def test_the_title_counts_three_times():
    assert terms("", title="讲座") == {term: 3 * count for term, count in terms("讲座").items()}


@given(
    st.dates(date(1990, 1, 1), date(2099, 1, 1)),
    st.sampled_from(
        [
            "%Y-%m-%d",
            "%Y/%-m/%-d 08:30",
            "发布：%Y年%-m月%-d日",
            "%Y.%m.%d",
            "%B %-d, %Y",
            "%d-%b-%Y",
            "%Y%m%d",
            "%-m月 %-d, %Y",
            "%-d %-m 月, %Y",
        ]
    ),
)
def test_dates_are_read_in_any_unambiguous_spelling(day, spelling):
    assert find_date(day.strftime(spelling)) == day


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("二〇二四年十二月三十一日", date(2024, 12, 31)),
        ("二○○九年十月二十日", date(2009, 10, 20)),
        ("一九九八年五月廿三日", date(1998, 5, 23)),
        ("三月 5, 2024", date(2024, 3, 5)),
        ("２０２４年３月５号", date(2024, 3, 5)),
    ],
)
def test_dates_are_read_in_chinese_numerals(text, day):
    assert find_date(text) == day


@pytest.mark.parametrize("text", ["01/02/2024", "2024-13-45", "2024", "电话 023-62650942"])
def test_other_numbers_are_not_dates(text):
    assert find_date(text) is None


@pytest.mark.parametrize("host", ["127.0.0.2", "::1", "localhost"])
def test_loopback_is_not_public(host):
    assert is_loopback(host)
    assert not is_public(host)


def test_a_query_loses_its_english_fillers_unless_they_are_all_or_a_grade():
    assert query_terms("a photo of The cat", "") == query_terms("photo cat", "")
    assert len(query_terms("CCF A 类", "")) == 3
    assert len(query_terms("to or", "")) == 2
