from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.extraction import extract, is_picture, learn_template
from crawler.listings import find_listings
from crawler.parsing import parse_page
from crawler.profile import Profiles
from crawler.roles import Roles
from crawler.urls import resolve

PROSE = (
    "学院于本周举办了一场关于图文检索的学术报告会，来自各个实验室的师生一百余人到场，讨论十分热烈。"
)


def framed(main, title="子虚大学"):
    """A layout of tables, with no telling tag or class."""
    return f"""<title>{title}</title><table>
    <tr><td><img src="/top.jpg"></td></tr>
    <tr><td><a href="/">首页</a> <a href="/news">学院新闻</a></td></tr>
    <tr><td>{main}</td></tr>
    <tr><td>版权所有 子虚大学 地址：乌有市青云路一号 邮编：000000 电话：000-00000000 欢迎来信来访</td></tr>
    </table>"""


def read(html, others=()):
    pages = [parse_page(f"http://s/{n}", text) for n, text in enumerate([html, *others])]
    return extract(pages[0], Roles(pages[0], learn_template(pages)))


def news(number, extra=""):
    return framed(
        f'<div class="bt">第{number}期简报</div><div>2026年3月{number}日 作者：林小满 点击：{number}7</div>'
        f'<div><p>{number}{PROSE}</p><p><img src="/{number}.jpg"></p>{extra}'
        f'<p><img src="/follow-us.jpg"></p></div><p>上一篇：<a href="/x{number}">别的消息{number}</a></p>'
    )


def test_a_post_keeps_its_own_parts_and_none_of_the_sites():
    post = read(news(1), map(news, range(2, 7)))
    assert (post.title, post.author, post.published) == ("第1期简报", "林小满", date(2026, 3, 1))
    assert post.text == f"1{PROSE}"
    assert post.pictures == (("http://s/1.jpg",),)


def test_a_picture_that_a_sidebar_shows_everywhere_stays_its_posts_own():
    sidebar = '<aside><a href="/1"><img src="/1.jpg"></a></aside>'
    assert read(news(1) + sidebar, (news(n) + sidebar for n in range(2, 7))).pictures == (
        ("http://s/1.jpg",),
    )


def test_one_page_under_many_urls_is_not_mistaken_for_the_template():
    assert f"1{PROSE}" in read(news(1), [news(1)] * 6).text


def test_a_post_may_be_only_a_poster():
    post = read(
        '<title>海报</title><h1>海报</h1><p>2026-01-02</p><p><img data-src="/p.png" src="/wait.gif"></p>'
    )
    assert (post.text, post.pictures) == ("", (("http://s/p.png",),))


@pytest.mark.parametrize(
    ("line", "author"),
    [
        (
            "已有 500 次阅读 2026-1-2 09:12 |个人分类:<a href=/a>随笔</a>|系统分类:<a href=/b>科研笔记</a>",
            None,
        ),
        ("发表于 <a href=/day>2026年1月2日</a> 由 <a href=/me>王芳</a>", "王芳"),
        ("Posted on January 2, 2026 by Fang Wang", "Fang Wang"),
        ("作者：王芳&nbsp;来源：本站&nbsp;点击数：100&nbsp;更新时间：2026-1-2 9:05:11", "王芳"),
    ],
)
def test_a_byline_and_its_counter_stay_out_of_the_text(line, author):
    post = read(
        f"<title>子虚大学</title><div><font><b>春季运动会</b></font></div><div>{line}</div><div>{PROSE}<br>链接地址：http://s/0</div>"
    )
    assert (post.title, post.author, post.published, post.text) == (
        "春季运动会",
        author,
        date(2026, 1, 2),
        PROSE,
    )


def test_an_events_time_is_text_and_not_the_byline():
    post = read(
        f"<title>讲座</title><h1>讲座</h1><p>发布时间：2026-01-02</p><div><p>时间：2026年2月3日</p><p>{PROSE}</p></div>"
    )
    assert (post.published, post.text) == (date(2026, 1, 2), f"时间：2026年2月3日\n{PROSE}")


def test_links_amid_and_after_the_prose_are_kept_but_comments_are_not():
    body = f'<p>{PROSE}</p><p><a href="/form">报名表</a></p><p>{PROSE}又</p><p><a href="/more">详见这里</a></p>'
    post = read(
        f'<title>通知</title><h1>通知</h1><div>{body}</div><div class="comments">沙发！</div>'
    )
    assert post.text.split("\n") == [PROSE, "报名表", f"{PROSE}又", "详见这里"]


def test_scripts_hidden_text_and_stray_closing_tags_change_nothing():
    noise = '<script>x=1</script><p style="display: none">藏</p></body></html>'
    assert read(f"<title>题目</title><h1>题目</h1>{noise}<p>{PROSE}</p>").text == PROSE


@pytest.mark.parametrize("count", [1, 2, 12])
@pytest.mark.parametrize(
    "entry",
    [
        '<li><a href="/p{n}">第{n}期简报发布</a><span>2026-03-01</span></li>',
        f'<li><h3><a href="/p{{n}}">第{{n}}期简报</a></h3><p>2026-03-01</p><img src="/t{{n}}.jpg"><p>{PROSE}</p></li>',
        f'<div class="card"><h3><a href="/p{{n}}">第{{n}}期简报</a></h3><p>2026-03-01</p><p>{PROSE}</p></div>',
    ],
)
def test_a_list_page_is_not_a_post(entry, count):
    entries = "".join(entry.format(n=n) for n in range(count))
    assert (
        read(framed(f"<h2>简报</h2><div>{entries}</div>", "简报"), map(news, range(1, 6))) is None
    )


@pytest.mark.parametrize(
    ("size", "kept"),
    [((32, 32), False), ((1000, 90), False), ((120, 160), True), ((600, 9000), True)],
)
def test_icons_and_banners_are_told_by_shape(size, kept):
    assert is_picture(*size) is kept


@pytest.mark.parametrize(
    ("link", "url"),
    [
        ("../b.html#top", "http://s/b.html"),
        ("HTTP://S:80", "http://s/"),
        ("?id=2&utm_source=x", "http://s/a/?id=2"),
        ("p;jsessionid=ABC?id=2", "http://s/a/p?id=2"),
        ("图 1.jpg", "http://s/a/%E5%9B%BE%201.jpg"),
        *(
            (link, None)
            for link in ("javascript:go()", "mailto:a@s", "file:///etc/hosts", "http://[")
        ),
    ],
)
def test_links_have_one_spelling(link, url):
    assert resolve(link, "http://s/a/") == url


FRAGMENTS = [
    "<div>",
    "</div>",
    "<p>",
    "<li>",
    "<h1>",
    "</h1>",
    "<title>题目</title>",
    "题目",
    "<a href=x>",
    "</a>",
    "<img src=y>",
    "<img>",
    "<br>",
    "<td>",
    "<nav>",
    "<!--",
    "</html>",
    "2026-01-02",
    '<a href="http://away/">别处的一条消息',
    "<a href=a.pdf>",
    "<div pdfsrc=a.pdf>",
    "<span class=wp_articlecontent>",
    "<article class=arti_title>",
    "<p style=display:none>",
    "<script>pdf('\x01.pdf')</script>",
    "<img srcset=', 2x'>",
    "<base href=//[>",
    PROSE,
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=40))
def test_any_markup_gives_a_post_made_of_the_page_or_none(fragments):
    page = parse_page("http://s/", "".join(fragments), profiles=Profiles())
    roles = Roles(page, learn_template([page]))
    assert {item.url for item in find_listings(page, roles)} <= page.links.keys()
    if post := extract(page, roles):
        assert set(post.text.split("\n")) <= {"", *(block.text for block in page.blocks)}


def themed(number, body, summary=""):
    """The date above the title, a summary, an editor's line and a list of other posts."""
    others = "".join(
        f'<li><a href="/{n}">别的消息第{n}条的题目</a></li>' for n in range(number, 20)
    )
    return f"""<title>新闻动态-子虚大学</title><div class="top"><h1>新闻动态</h1></div><div class="main">
    <div class="day"><b>0{number}</b><i>2026.03</i></div><div class="head"><h3>简报之{number}</h3></div>
    <div class="lead">{summary}</div><div class="text">{body}<p>（责任编辑：王{number}）</p></div>
    <div class="hits">{number}人喜欢</div><ul>{others}</ul></div>"""


@pytest.mark.parametrize(
    ("body", "summary", "text"),
    [
        ("<p>明天停电。</p>", "", "明天停电。"),
        ("<p>明天停电。</p>", "摘要：明天停电。", "明天停电。"),
        (
            '<ul><li><a href="http://a/">知网</a></li><li><a href="http://b/">万方</a></li></ul>',
            "",
            "知网\n万方",
        ),
        ("<p>时间：2026年4月5日</p>", "", "时间：2026年4月5日"),
    ],
)
def test_the_layout_of_long_posts_serves_for_short_ones(body, summary, text):
    long = (themed(n, f"<p>{n}{PROSE}</p><p>{PROSE * 4}{n}</p>") for n in range(2, 8))
    post = read(themed(1, body, summary), long)
    assert (post.title, post.published, post.text) == ("简报之1", date(2026, 3, 1), text)


def test_a_blogs_archive_of_whole_posts_is_not_a_post():
    posts = "".join(
        f'<article><h2><a href="/{n}">随笔{n}</a></h2><p>2026-01-0{n}</p><p>{PROSE * 20}</p></article>'
        for n in (1, 2)
    )
    assert read(f"<title>归档</title><h1>归档</h1>{posts}") is None


def test_a_page_needs_no_body_tag():
    assert (
        read(
            f"<title>题目</title><header>页眉</header><main><h1>题目</h1><p>{PROSE}</p></main>"
        ).text
        == PROSE
    )


def test_a_teachers_page_keeps_its_portrait_and_every_section():
    def teacher(n):
        return (
            f'<title>王{n}</title><body><div class="card"><div><img src="/{n}.jpg"></div><div><h2>王{n}</h2></div></div>'
            f'<div class="part"><h3>研究方向</h3><p>图文检索{n}</p></div>'
            f'<div class="part"><h3>个人简介</h3><p>{n}{PROSE * 4}</p></div>'
        )

    post = read(teacher(0), map(teacher, range(1, 6)))
    assert (post.pictures, "图文检索0" in post.text) == ((("http://s/0.jpg",),), True)


def test_lectures_that_share_a_title_keep_their_dates_and_lose_their_counters():
    def lecture(n):
        return framed(
            f"<h1>学术报告</h1><p>发布时间：2026-03-0{n}</p><p>{n}{PROSE}</p><p>本文已被阅读{n}次</p>"
        )

    post = read(lecture(1), map(lecture, range(2, 8)))
    assert (post.title, post.published, post.text) == ("学术报告", date(2026, 3, 1), f"1{PROSE}")


def test_a_deadline_is_no_byline():
    post = read(f"<title>日程</title><h1>日程</h1><p>投稿截止：2026年5月1日</p><p>{PROSE}</p>")
    assert (post.published, post.text) == (None, f"投稿截止：2026年5月1日\n{PROSE}")
