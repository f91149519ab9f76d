import gzip
import secrets
from contextlib import ExitStack
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.settings import CrawlSettings
from crawler.listings import find_listings
from crawler.parsing import parse_page
from crawler.roles import Roles
from crawler.sessions import changing, suspects
from crawler.template import Template
from crawler.urls import Base, resolve
from tests.crawler.test_crawl import by_path, run_crawl
from tests.crawler.test_extraction import PROSE
from tests.parts import Site, article, files_holding, picture, stored_posts

AWAY = "https://mp.weixin.qq.com/s/abc"


def sitemap(*urls, tag="url"):
    entries = "".join(f"<{tag}><loc>{url}</loc></{tag}>" for url in urls)
    return f'\n<?xml version="1.0"?><set xmlns="http://www.sitemaps.org/">{entries}</set>'.encode()


def test_sitemaps_and_feeds_lead_to_posts_that_no_link_does(workspace, site):
    site.add_posts(range(5))
    one, two, three, four = (f"{site.url}/post/{n}" for n in range(1, 5))
    site.pages |= {
        "/": '<link rel="alternate" type="application/atom+xml" href="/feed"><a href="/rss.xml">订阅</a>',
        "/robots.txt": f"Sitemap: {site.url}/index.xml".encode(),
        "/index.xml": sitemap(f"{site.url}/a.xml.gz", "http://127.0.0.2/b.xml", tag="sitemap"),
        "/a.xml.gz": gzip.compress(sitemap(one, "file:///etc/hosts")),
        "/feed": f'<feed xmlns="a"><entry><link rel="replies" href="/post/0"/><link href="{two}"/></entry></feed>'.encode(),
        "/rss.xml": f"<rss><channel><item><link>{three}</link></item></channel></rss>".encode(),
    }
    assert run_crawl(workspace, site.url).reports[0].set_aside == ()
    assert by_path(workspace).keys() == {"/post/1", "/post/2", "/post/3"}
    site.pages["/a.xml.gz"] = gzip.compress(sitemap(one, four))
    run_crawl(workspace, site.url)
    assert "/post/4" in by_path(workspace)


def test_the_usual_sitemap_and_scripted_links_are_followed(workspace, site):
    site.add_posts(range(4))
    site.pages |= {
        "/": '<script>window.location.href = "/home";</script>',
        "/home": """<div onclick="window.open('/post/1')">一</div><a href="javascript:location='/post/2'">二</a>""",
        "/sitemap.xml": sitemap(f"{site.url}/post/3"),
    }
    run_crawl(workspace, site.url)
    assert by_path(workspace).keys() == {"/post/1", "/post/2", "/post/3"}


def listings(html):
    page = parse_page("http://s/", html)
    found = find_listings(page, Roles(page, Template()))
    return [item[:3] for item in found if not item.url.startswith("http://s/")]


@pytest.mark.parametrize(
    "entry",
    [
        '<li><a href="{}">2020年1月2日的春季运动会</a><span>2026-03-14</span></li>',
        '<li>[2026/3/14] <a href="{}" title="2020年1月2日的春季运动会">2020年1月2日的春...</a></li>',
        '<tr><td><a href="/">[新闻]</a><a href="{}">2020年1月2日的春季运动会</a></td><td>2026.03.14</td></tr>',
        '<li><a href="{}"><div><b>14</b><i>2026-03</i></div><h3>2020年1月2日的春季运动会</h3><p>摘要</p></a></li>',
        '<div class="item"><p>03-14</p><p>2026</p><h3><a href="{}">2020年1月2日的春季运动会</a></h3></div>',
    ],
)
def test_an_entry_that_leads_away_has_its_title_and_its_own_date(entry):
    friends = '<ul><li><a href="https://moe.example/">中华人民共和国教育部</a></li></ul>'
    html = f"<table>{entry.format(AWAY)}{entry.format('/here')}</table>{friends}"
    assert listings(html) == [(AWAY, "2020年1月2日的春季运动会", date(2026, 3, 14))]


def test_entries_that_lead_away_are_kept_once_and_never_fetched(workspace, site):
    def entry(url, title):
        return f'<li><a href="{url}">{title}</a><span>2026-03-14</span></li>'

    with Site() as other:
        away = f"{other.url}/s/abc"
        site.pages |= {
            "/": entry(away, "春季运动会圆满...")
            + '<a href="/news">更多</a><a href="/files">下载</a>',
            "/news": entry(away, "春季运动会圆满落幕") + entry(f"{away}2", "春季运动会圆满落幕"),
            "/files": f"<h1>下载</h1>{entry('/a.pdf', '招生简章全文')}{entry('/b.doc', '报名登记表')}",
        }
        run_crawl(workspace, site.url)
        assert {post.url: post.title for post in stored_posts(workspace)} == {
            away: "春季运动会圆满落幕",
            f"{away}2": "春季运动会圆满落幕",
            f"{site.url}/a.pdf": "招生简章全文",
            f"{site.url}/b.doc": "报名登记表",
        }
        assert run_crawl(workspace, site.url).tally.made == 0
        assert other.requests == []
        site.pages["/files"] = site.pages["/files"].replace("招生简章全文", "招生简章")
        assert run_crawl(workspace, site.url).reports[0].changed == 1

        other.pages["/s/abc"] = article("春季运动会", PROSE)
        run_crawl(workspace, away)
        run_crawl(workspace, site.url)
        assert [post.texts for post in stored_posts(workspace) if post.url == away] == [(PROSE,)]


def test_a_session_under_any_name_is_left_out_of_urls(workspace, site):
    def tagged(html):
        return lambda: html.replace("TAG", secrets.token_hex(8) + "1")

    menu = "".join(f'<li><a href="/p?id={n}&k=TAG">第{n}篇</a></li>' for n in range(3))
    site.pages["/"] = tagged(menu + '<a href="/?k=TAG">首页</a>')
    site.pages |= {f"/p?id={n}": tagged(article(f"通知{n}", PROSE) + menu) for n in range(3)}
    run_crawl(workspace, site.url)
    assert by_path(workspace).keys() == {f"/p?id={n}" for n in range(3)}
    assert run_crawl(workspace, site.url).tally.made == 0


@pytest.mark.parametrize("label", ["详情", "第{}篇"])
def test_ids_that_differ_between_visits_are_no_session(label):
    first, second = (
        {f"http://s/p?id=1000000{n}": label.format(n) for n in numbers}
        for numbers in (range(5), range(5, 10))
    )
    assert suspects("http://s/", first) == {"id"}
    assert changing({"id"}, first, second) == set()


def test_a_site_that_redirects_every_request_to_a_session_is_read(workspace, site):
    site.pages["/"] = (302, {"Location": "/;jsessionid=AB12"}, b"")
    site.pages["/;jsessionid=AB12"] = article("通知", PROSE)
    run_crawl(workspace, site.url)
    assert by_path(workspace).keys() == {"/"}


@pytest.mark.parametrize("declared", ["", '<meta charset="gb18030">'])
def test_gb18030_is_read_with_or_without_a_declaration(workspace, site, declared):
    html = declared + article("㐀䶮讲堂", PROSE)
    site.pages["/"] = (200, {"Content-Type": "text/html"}, html.encode("gb18030"))
    run_crawl(workspace, site.url)
    assert stored_posts(workspace)[0].title == "㐀䶮讲堂"


def test_personal_numbers_never_reach_the_workspace(workspace, site):
    site.add_posts(range(2))
    site.pages["/post/1"] = article("名单", "联系人王芳，电话13912345678。")
    run_crawl(workspace, site.url)
    assert by_path(workspace)["/post/1"].texts == ("联系人王芳，电话***********。",)
    assert files_holding(workspace, "13912345678") == []
    assert run_crawl(workspace, site.url).tally.made == 0


def test_many_sites_are_crawled_at_once_each_at_its_own_pace(workspace):
    with ExitStack() as stack:
        sites = [stack.enter_context(Site()) for _ in range(24)]
        for site in sites:
            site.add_posts([1])
        run_crawl(workspace, *(site.url for site in sites), settings=CrawlSettings(delay=0.5))
    times = [[moment for _, moment, _ in site.requests] for site in sites]
    assert max(own[0] for own in times) < min(own[-1] for own in times)
    assert all(own[-1] - own[0] >= 0.4 * (len(own) - 1) for own in times)
    assert len(stored_posts(workspace)) == 24


def test_every_dated_entry_is_kept_or_set_aside(workspace, site):
    answers = {
        "/away": (302, {"Location": f"{AWAY}?utm_source=x"}, b""),
        "/empty": (200, {"Content-Type": "text/html"}, b""),
        "/file": (302, {"Location": "file:///etc/hosts"}, b""),
        "/garbled": (200, {"Content-Type": "text/html; charset=utf-8"}, PROSE.encode("gbk") * 3),
        "/gone": (404, {}, b""),
        "/notice": article("期末成绩已发布", "期末成绩已发布，请同学们登录后查看。"),
        "/puzzle": '<h1>安全验证</h1><p>访问过于频繁，请输入图中的验证码</p><img src="/1.jpg">',
    }
    entries = (f'<li><a href="{path}">春季运动会{path}</a> 2026-03-14</li>' for path in answers)
    yearless = f'<li><a href="{AWAY}2">秋季运动会</a> [03-05]</li>'
    site.pages |= answers | {"/": "".join(entries) + yearless, "/1.jpg": picture(1)}
    for _ in range(2):
        (report,) = run_crawl(workspace, site.url).reports
        assert {post.url for post in stored_posts(workspace)} == {
            AWAY,
            f"{AWAY}2",
            f"{site.url}/notice",
        }
        assert [it.reason.removeprefix(site.url).partition(":")[0] for it in report.set_aside] == [
            "/empty",
            "/file",
            "/garbled",
            "/gone",
            "/puzzle",
        ]


def test_a_post_that_is_cut_into_pages_is_one_post(workspace, site):
    paths = ["/42.html", "/42_2.html", "/42_3.html"]
    for n, path in enumerate(paths):
        pager = "".join(f'<a href="{to}">{k + 1}</a>' for k, to in enumerate(paths[: n + 2]))
        site.pages[path] = article("长文", f"第{n}部分。", f"/{n}.jpg") + f"<div>{pager}</div>"
        site.pages[f"/{n}.jpg"] = picture(n)
    site.pages["/"] = '<select onchange="go(this)"><option value="/42.html">长文</select>'
    run_crawl(workspace, site.url)
    ((text,), media), *others = ((post.texts, post.media) for post in stored_posts(workspace))
    assert (text.split(), len(media), others) == ([f"第{n}部分。" for n in range(3)], 3, [])
    assert run_crawl(workspace, site.url).tally.made == 0


@given(st.lists(st.sampled_from(["../", "./", "/", "a", "b:", "?", "#", ";", "."]), max_size=7))
def test_a_cached_reference_resolves_as_it_would_against_the_whole_url(pieces):
    reference = "".join(pieces)
    for url in ("http://s/", "http://s/a/b/c.htm?d=e/f", "http://s/a/b/"):
        assert Base(url).resolve(f"../{reference}") == resolve(f"../{reference}", url)
