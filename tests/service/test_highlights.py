import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.records import Line, Text
from corpus.words import segment
from tuwen.service.highlights import Highlighter, box_of


def marked(query, text):
    return [text[start:end] for start, end in Highlighter(query, "").spans(text)]


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("运动会 合影", "運動會後的合影留念", ["運動會", "合影"]),
        ("歐陽星瀾", "主讲人：欧阳星澜教授，欧阳修", ["欧阳星澜", "欧阳"]),
        ("干燥", "保持乾燥", ["乾燥"]),
        ("2019 ai", "２０１９年ＡＩ大会 20190 said", ["２０１９", "ＡＩ"]),
        ("strasse office", "㈱ Straße, oﬃce 😀 office", ["Straße", "oﬃce", "office"]),
        ("红色的猫", "我的猫是红色", ["的猫", "红色"]),
        ("a cat in the hat", "The cat is in a category", ["cat"]),
        ("the", "The end", ["The"]),
        ("c++ (", "C++ and c", ["C++"]),
        ("？！", "？！", []),
    ],
)
def test_words_are_marked_as_search_matches_them(query, text, expected):
    assert marked(query, text) == expected


WORDS = ["运动会", "運動會", "乾隆", "後來", "后来", "臺灣", "台湾", "ＡＩ", "ai", "Straße", "STRASSE", "２０１９", "2019", "ﬁne", "fine"]  # fmt: skip


@given(st.sampled_from(WORDS), st.lists(st.sampled_from([*WORDS, "😀", "…", "㈱", "\n"])))
def test_a_word_is_marked_exactly_where_it_shares_a_term_with_the_query(query, words):
    def terms(text):
        return segment(Text("", text)).terms.keys()

    assert marked(query, " ".join(words)) == [word for word in words if terms(word) & terms(query)]


@given(st.text(max_size=8), st.text(max_size=8), st.text(max_size=8))
def test_spans_are_in_order_and_inside_any_text(before, query, after):
    text = f"{before} {query} {after}"
    edges = [edge for span in Highlighter(query, "").spans(text) for edge in span]
    assert edges == sorted(set(edges))
    assert all(0 <= edge <= len(text) for edge in edges)


def test_a_passage_starts_where_most_of_the_words_stand_together():
    texts = ["合影，合影，合影" + "。" * 40, "序" * 9 + "运动会后合影留念"]
    assert Highlighter("运动会 合影", "").passage(texts, 12) == "…序序序序序序运动会后合影"
    assert Highlighter("合影", "").passage(texts, 5) == "合影，合影"
    assert Highlighter("讲座", "").passage(texts, 5) is None


def test_a_words_box_is_its_share_of_the_line_across_or_down():
    line = Line("ab讲座ab", (0.1, 0.2, 0.9, 0.6))
    assert box_of((2, 4), line, (800, 100)) == pytest.approx((0.3, 0.2, 0.7, 0.6))
    assert box_of((2, 4), line, (100, 800)) == pytest.approx((0.1, 0.3, 0.9, 0.5))
