"""SCHOLAT and ScienceNet are stood in for by local sites with the markup that is known of them."""

from datetime import date

import pytest

from corpus.errors import InputError
from corpus.settings import CrawlSettings
from crawler.extraction import extract
from crawler.parsing import parse_page
from crawler.profile import Profiles
from crawler.roles import Roles
from crawler.template import Template
from tests.crawler.test_crawl import by_path, run_crawl
from tests.crawler.test_extraction import PROSE
from tests.parts import article, picture, tuwen, tuwen_json

TEAMS = {"vision": 7, "robots": 70}


def scholat(title, main):
    menu = "".join(
        f'<a href="{link}">栏目</a>'
        for link in ("/", "/login.html", "/postMsgSearch.html?fq=3", "/team/robots", "/wangfang")
    )
    return (
        f'<title>{title} - 学者网</title><div>{menu}</div><img src="/resources/t_icon/a.jpg">{main}'
    )


def team_post(number):
    return f"/teamwork/showPostMessage.html?id={number}&teamId={number // 10}"


def news(*links):
    return "".join(f'<div class="news"><h3><a href="{it}">动态 {it}</a></h3></div>' for it in links)


@pytest.fixture
def portal(site):
    pages = site.pages
    pages["/"] = scholat("首页", news("/team/vision", "/course/ml", "/vpost.html?pid=1"))
    pages["/postMsgSearch.html?fq=3"] = scholat("动态", news("/vpost.html?pid=1"))
    pages["/wangfang"] = scholat("王芳", news("/vpost.html?pid=2"))
    pages["/course/ml"] = scholat("机器学习", news("/vpost.html?pid=3"))
    for pid in (1, 2, 3):
        text = f'第{pid}篇。{PROSE}<img src="/resources/s_icon/{pid}.jpg">'
        pages[f"/vpost.html?pid={pid}"] = article(f"动态{pid}", text) + news("/vpost.html?pid=1")
        pages[f"/resources/s_icon/{pid}.jpg"] = picture(pid)
    for name, team in TEAMS.items():
        listing = f"/showTeamworkPostMessage.html?id={team}"
        pages[f"/team/{name}"] = scholat(name, f'<a href="{listing}">团队动态</a>')
        for page, url in enumerate([listing, f"{listing}&cpage=2"]):
            number = team * 10 + page
            pager = '<div class="page">共 2 页 <a href="javascript:turn()">下一页</a></div>'
            pages[url] = scholat(name, news(team_post(number)) + pager)
            icons = ("公开", "管理员", f"2024-04-2{page}", "4821")
            pages[team_post(number)] = scholat(
                name,
                f'<div id="postTitle">简报{number}</div><div id="team_div">{name}</div>'
                + "".join(f'<div class="post-icon">{icon}</div>' for icon in icons)
                + f'<div id="objId">正文{number}<img src="/{number}.jpg"></div>'
                + news(team_post(700), "/vpost.html?pid=1"),
            )
            pages[f"/{number}.jpg"] = picture(number)
    return site


@pytest.mark.parametrize(
    ("start", "posts"),
    [
        ("/team/vision", {team_post(70), team_post(71)}),
        ("/wangfang", {"/vpost.html?pid=2"}),
        ("/course/ml", {"/vpost.html?pid=3"}),
        ("/vpost.html?pid=2", {"/vpost.html?pid=2"}),
        ("/", {*map(team_post, (70, 71, 700, 701)), *(f"/vpost.html?pid={n}" for n in (1, 2, 3))}),
    ],
)
def test_a_scholat_url_crawls_its_own_corner_of_the_site(workspace, portal, start, posts):
    run_crawl(workspace, portal.url + start)
    assert by_path(workspace).keys() == posts
    assert ("/" in portal.paths) is (start == "/")
    assert not any("icon" in path or "login" in path for path in portal.paths)


def test_a_team_keeps_its_bounds_and_fields_when_its_page_is_unchanged(workspace, portal):
    portal.sends_etags = True
    run_crawl(workspace, f"{portal.url}/team/vision")
    portal.pages["/showTeamworkPostMessage.html?id=7"] += "改版"
    run_crawl(workspace, f"{portal.url}/team/vision")
    post = by_path(workspace)[team_post(71)]
    assert (post.title, post.author, post.published, post.texts, len(post.media)) == (
        "简报71",
        "vision",
        date(2024, 4, 21),
        ("正文71",),
        1,
    )
    assert "/team/robots" not in portal.paths


def test_a_sciencenet_blogger_is_read_from_gbk_without_the_other_bloggers(workspace, site):
    def gbk(html):
        return 200, {"Content-Type": "text/html; charset=gbk"}, html.encode("gbk")

    more = "/home.php?mod=space&uid=12&do=blog&view=me&page=2"
    site.pages["/u/wangfang"] = gbk(
        "<title>科学网—王芳的博客</title>"
        + news("/blog-12-1.html", "/blog-12-2.html", "/blog-99-9.html", "/u/other", more)
    )
    site.pages[more] = gbk(news("/blog-12-3.html"))
    for user, number in ((12, 1), (12, 2), (12, 3), (99, 9)):
        site.pages[f"/blog-{user}-{number}.html"] = gbk(
            f'<h2 class="xs2">王芳</h2><h1 class="ph">随笔{number}</h1>'
            f"<p>已有 500 次阅读 2026-1-{number} 09:12</p>"
            f'<div id="blog_article">镕{number}</div><div>{PROSE}{number}</div>'
        )
    run_crawl(workspace, f"{site.url}/u/wangfang")
    assert {
        (post.title, post.author, post.published.day, post.texts)
        for post in by_path(workspace).values()
    } == {(f"随笔{n}", "王芳", n, (f"镕{n}",)) for n in (1, 2, 3)}


def parse(html, url="http://s/a/index.html", **choice):
    return parse_page(url, html, profiles=Profiles(**choice))


@pytest.mark.parametrize(
    ("markup", "name"),
    [
        ('<div class="wp_articlecontent">', "webplus"),
        ('<div class="v_news_content">', "vsb"),
        ('<div class="TRS_Editor">', "trs"),
        ('<a href="https://www.scholat.com/vpost.html?pid=1">学者网</a>', None),
    ],
)
def test_a_cms_is_recognised_from_the_page_unless_profiles_are_off(markup, name):
    assert getattr(parse(markup).profile, "name", None) == name
    assert parse(markup, chosen="none").profile is None


def test_where_a_selector_finds_nothing_generic_extraction_stands_in():
    page = parse(article("通知", PROSE), chosen="webplus")
    post = extract(page, Roles(page, Template()))
    assert (post.title, post.author, post.text) == ("通知", "林小满", PROSE)


def test_so_it_does_where_the_selected_body_is_all_but_empty():
    page = parse(
        f'<title>王芳</title><h1>王芳</h1><p>{PROSE}</p><div class="wp_articlecontent">无</div>'
    )
    assert PROSE in extract(page, Roles(page, Template())).text


@pytest.mark.parametrize(("page", "links"), [(0, ["index_1.html"]), (1, ["index_2.html"]), (2, [])])
def test_a_pager_that_a_script_writes_is_turned_to_its_end(page, links):
    html = f'<script>createPageHTML(3, {page}, "index", "html");</script>'
    assert list(parse(html).links) == [f"http://s/a/{link}" for link in links]


def test_a_users_profile_is_previewed_and_applies_to_pages_already_crawled(
    workspace, site, tmp_path
):
    site.sends_etags = True
    site.pages["/"] = article(
        "通知", f'{PROSE}<span class="mine">摘要<b class="ad">广告</b></span>'
    )
    run_crawl(workspace, site.url)
    folder = tmp_path / "profiles"
    folder.mkdir()
    lines = ["\ufeffmarkup = 'class=\"mine\"'", 'body = ".mine"', 'drop = [".ad"]']
    (folder / "ours.toml").write_text("\r\n".join(lines), newline="")
    arguments = ("crawl", "--preview", site.url, "-w", tmp_path / "none")
    shown = tuwen_json(*arguments, flags=[f"crawl.profiles={folder}"])
    assert (shown["profile"], shown["selected"], shown["post"]["text"]) == (
        "ours",
        ["body"],
        "摘要",
    )
    assert "generic extraction" in (said := tuwen(*arguments).stdout) and "林小满" in said
    assert not (tmp_path / "none").exists()

    run_crawl(workspace, site.url, settings=CrawlSettings(profiles=folder))
    assert by_path(workspace)["/"].texts == ("摘要",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('body = "div["', "not a CSS selector"),
        ('bdy = "div"', "bdy"),
        ("urls = '('", "regular expression"),
        ("body = ", "TOML"),
        ("[[pagers]]\nfind = 'x'\nnext = 'y'", "count"),
    ],
)
def test_a_faulty_profile_is_named_with_its_fault(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=rf"mine\.toml.*{cause}"):
        Profiles(tmp_path)
