import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.personal_numbers import find_numbers
from corpus.privacy import mask, mask_post
from corpus.records import Line, Post
from corpus.written_numbers import mask_lines

# What stands in ‹› is to be masked. Every number is made up.
PERSONAL = {
    "resident ID": [
        "张三‹110101199003070011›男",
        "‹11010119900307002X›，‹11010119900307002x›",
        "‹110101 19900307 002X›",
        "‹110101 1990 0307 002 X›",
        "‹1101 0119 9003 0700 11›",
        "‹１１０１０１１９９００３０７００２Ｘ›",
        "1 李四 ‹110101199003070011› 385 90",
        "老证‹110101900307001›",
        "‹110101 900307 001›",
        "‹110101199083070011›",
        "‹11O10119900307OO11›",
        "‹11010119900307001›",
        "身份证号码：‹990101889083070011›",
        "ID‹110101199003070011›",
        "‹1211010119900307001113800138000›",
    ],
    "mobile": [
        "联系王老师‹13800138000›报名",
        "‹138 0013 8000›或‹139-0013-9000›",
        "+‹86 138 0013 8000›，+‹8613800138000›，(+86)‹13800138000›，‹0086-13800138000›",
        "‹１３８－００１３－８０００›",
        "Tel‹13800138000›Email",
        "‹13800138000› ‹13900139000›/‹19900199000›",
        "021-51355555 ‹13800138000›万老师",
        "‹13800138000›@163.com",
        "手机：‹138 00 13 80 00›",
        "1.‹13800138000›\n2.‹13900139000›",
        "见http://example.edu.cn/a，或致电‹13800138000›",
        "会议号：123456789，‹13800138000›",
        "国家自然科学基金\n‹13800138000›",
        "项目联系人‹13800138000›",
    ],
    "candidate": [
        "考生编号：‹102463210000123›，准考证号 ‹310012231100115›",
        "报名号为‹310199876›。考号：A‹230017›",
        "准考證號：‹2301 0012 3456›",
        "1\n张三\n‹102463210000123›\n385\n2\n李四\n‹102463210000456›\n390",
        "王五 ‹23500101150123› 物理类",
        "序号\n报名号\n姓名\n专业\n日期\n" + "1\n‹310199876›\n张三\n081200\n20240301\n" * 200,
        "名单（括号内为报名号）：张三（‹310199876›）、李四（‹310199877›）、王五（‹310199878›）。",
    ],
}
PUBLIC = [
    "2024-03-14 15:30:00，2024.03.14-2024.03.15，20240314，20230314153000，1400-1530",
    "电话：021-51355555，(010)62751234，02151355555，+86-21-5135 5555，400-810-1234",
    "ISBN 978-7-111-40701-0，9787111407010，ISSN 1000-1239",
    "doi:10.1145/13800138000.3412345，10.13328/j.cnki.jos.006001",
    "国家自然科学基金（61872086，U1936213），2018YFB1004300",
    "市科委项目（19511120700，18511103105），Grant Nos. 61872086 and 19511120700",
    "专利号：ZL201910123456.7，CN109876543A，申请号 202010123456.X",
    "腾讯会议：138 0013 8000，会议号：123-456-789，Meeting ID: 150 1234 5678",
    "经费15000000000元，¥13800138000，13,800,138,000，13800138000.00",
    "https://example.edu.cn/13800138000/110101199003070011.htm?id=102463210000123",
    "误差为0.13800138000，π≈3.14159265358",
    "d41d8c13800138000f00b204e9800998ecf8427e",
    "成绩 135 142 138 129 66 71 385，2019 2020 2021 2022 2023",
    "统一社会信用代码：121000004250061170",
    "138****8000，110101********0011",
    "请记住考生编号。\n咨询电话：51355555\n021-51355555\nQQ群：123456789\n时间\n2024-03-14",
]


@pytest.mark.parametrize(
    ("kind", "marked"),
    [(kind, marked) for kind, examples in PERSONAL.items() for marked in examples],
    ids=lambda value: value[:30],
)
def test_a_personal_number_is_masked_and_nothing_else(kind, marked):
    text = re.sub("[‹›]", "", marked)
    assert mask(text) == re.sub("‹(.*?)›", lambda number: "*" * len(number[1]), marked)
    assert {number.kind for number in find_numbers(text)} == {kind}


@pytest.mark.parametrize("text", PUBLIC)
def test_other_numbers_are_left_alone(text):
    assert mask(text) == text


@given(
    st.lists(
        st.sampled_from(["13800138000", "110101199003070011", "138", "0013", "8000", "考号", "X"])
        | st.text("0123456789 -.\n：（元", max_size=9)
    ).map("".join)
)
def test_masking_only_puts_stars_and_is_idempotent(text):
    masked = mask(text)
    assert all(new in (old, "*") for old, new in zip(text, masked, strict=True))
    assert mask(masked) == masked


def test_a_post_is_masked_but_for_its_address():
    number, url = "13800138000", "http://s/13800138000"
    post = Post("s", url, title=number, texts=("无", number), author=f"王{number}")
    stars = "*" * 11
    assert mask_post(post) == Post("s", url, title=stars, texts=("无", stars), author=f"王{stars}")


def boxes(*cells):
    """Each cell is a text, its left edge in characters, and its row."""
    return [
        Line(text, (left / 100, row / 20, (left + len(text)) / 100, (row + 0.8) / 20))
        for text, left, row in cells
    ]


@given(
    st.sampled_from(["110101199003070011", "11010119900307002X", "13800138000"]),
    st.integers(3, 8),
    st.sampled_from([(0, 0), (5, 0), (None, 1)]),
    st.randoms(),
)
def test_a_number_in_two_boxes_is_masked_in_both(number, cut, place, random):
    gap, row = place
    cells = [(number[:cut], 10, 0), (number[cut:], 10 if gap is None else 10 + cut + gap, row)]
    cells += [("张三", 0, 0), ("计算机", 60, 0), ("2024-03-14", 10, 3)]
    random.shuffle(cells)
    masked = mask_lines(boxes(*cells))
    assert {line.text for line in masked} == {
        *("*" * cut, "*" * (len(number) - cut), "张三", "计算机", "2024-03-14")
    }
    assert sum(bool(line.numbers) for line in masked) == 2


def test_a_header_reaches_the_boxes_below_it():
    cells = [("报名号", 10, 0), ("张三", 0, 1), ("310199876", 10, 1), ("385", 30, 1)]
    assert [(line.text, line.numbers) for line in mask_lines(boxes(*cells))] == [
        ("报名号", []),
        ("张三", []),
        ("*********", ["candidate"]),
        ("385", []),
    ]


@pytest.mark.parametrize(("header", "is_masked"), [("电话总分", True), ("时间戳", False)])
def test_a_column_of_mobiles_that_ran_into_its_neighbours_is_masked(header, is_masked):
    rows = [header, "1380013800038", "21390013900090", "2023012345619900199000"]
    masked = mask_lines(boxes(*((text, 0, 3 * row) for row, text in enumerate(rows))))
    assert [line.text for line in masked[1:]] == [
        "*" * len(text) if is_masked else text for text in rows[1:]
    ]


def test_cells_that_only_add_up_to_a_number_are_left_alone():
    cells = [
        cell
        for row in range(20)
        for cell in ((str(row), 0, row), (f"2201012{row:02}", 5, row), ("385400", 18, row))
    ]
    assert [line.text for line in mask_lines(boxes(*cells))] == [text for text, _, _ in cells]
