import pytest

from corpus.ledger import Ledger
from corpus.reports import read_standing
from corpus.settings import CrawlSettings, Source
from corpus.workspace import LEDGERS
from crawler.paging import is_pager_link
from crawler.step import crawl
from tests.crawler.test_crawl import by_path
from tests.parts import article, picture, stored_posts

GONE = (404, {}, b"")


def recrawl(workspace, site, full=False, confirm=False, rules=None, **settings):
    site.answers.clear()
    sources = [Source(name="site", urls=[site.url], **rules or {})]
    with workspace.writing() as writer:
        return crawl(writer, sources, CrawlSettings(**settings), full, confirm).reports[0]


def asked(site, prefix, status=None):
    return [
        path for path, code in site.answers if path.startswith(prefix) and status in (None, code)
    ]


def publish_archive(site, count):
    """Newest first, ten to a page, one level below the home page."""
    site.add_posts(range(count))
    site.list_on_home("/news/list.htm")
    numbers = list(reversed(range(count)))
    for page, start in enumerate(range(0, count, 10), 1):
        entries = (
            f'<li><a href="/post/{n}">第{n}次报告会</a></li>' for n in numbers[start : start + 10]
        )
        older = f'<a href="/news/list{page + 1}.htm">下一页</a>' * (start + 10 < count)
        site.pages[f"/news/list{page if page > 1 else ''}.htm"] = (
            f"<ul>{''.join(entries)}</ul>{older}"
        )


def test_an_unchanged_site_is_asked_conditionally_and_sends_nothing(workspace, site):
    site.sends_etags = True
    site.add_posts(range(5))
    recrawl(workspace, site)
    report = recrawl(workspace, site)
    assert (report.posts, report.changed) == (5, 0)
    assert asked(site, "/", 200) == []

    site.pages["/post/1"] = article("第1次学术报告会", "报告会改期。", "/1.jpg")
    assert recrawl(workspace, site).changed == 1
    assert asked(site, "/", 200) == ["/post/1"]
    assert len(by_path(workspace)["/post/1"].media) == 1


def test_a_nightly_crawl_turns_pages_only_while_they_show_new_posts(workspace, site):
    site.sends_etags = True
    publish_archive(site, 100)
    recrawl(workspace, site)
    publish_archive(site, 115)
    assert recrawl(workspace, site, recheck=1, rotation=1000).changed == 15
    assert {"/news/list.htm", "/news/list2.htm", "/news/list3.htm"} <= set(asked(site, "/news"))
    assert len(asked(site, "/news")) <= 8  # of 12; the rotation may take a few, by their URLs' ids
    assert len(asked(site, "/post")) == 16


def test_the_rotation_reaches_every_old_post(workspace, site):
    publish_archive(site, 40)
    recrawl(workspace, site)
    nights = []
    for _ in range(4):
        recrawl(workspace, site, recheck=1, rotation=4)
        nights.append(asked(site, "/post"))
    assert list(map(len, nights)) == [10] * 4
    assert len(set().union(*nights)) == 40


def test_a_post_that_is_gone_is_removed_and_may_return(workspace, site):
    site.add_posts(range(24))
    recrawl(workspace, site)
    site.pages |= {"/post/3": GONE, "/post/4": (410, {}, b"")}
    assert recrawl(workspace, site).removed == 2
    assert not {"/post/3", "/post/4"} & by_path(workspace).keys()
    assert recrawl(workspace, site).removed == 0
    site.add_posts([3, 4])
    recrawl(workspace, site)
    assert len(stored_posts(workspace)) == 24


def test_removing_over_a_tenth_needs_confirmation_even_in_small_nightly_shares(workspace, site):
    publish_archive(site, 100)
    recrawl(workspace, site)
    site.pages |= {f"/post/{n}": GONE for n in range(60)}
    for _ in range(2):
        report = recrawl(workspace, site, recheck=5)
        assert (report.removed, len(stored_posts(workspace))) == (0, 100)
        assert "--confirm-removals" in report.problems[-1]
    assert recrawl(workspace, site, recheck=5, confirm=True).removed == 60
    assert len(stored_posts(workspace)) == 40


def test_no_wall_or_error_page_removes_or_overwrites_a_post(workspace, site):
    answers = {
        1: (503, {}, b""),
        2: (403, {}, b""),
        3: (302, {"Location": "/login"}, b""),
        4: (301, {"Location": "/missing"}, b""),
        5: (200, {"Content-Type": "text/html"}, b""),
        6: "<title>出错了</title><h1>出错了</h1><p>"
        + "您访问的页面不存在，请返回首页重新查找。" * 3,
        7: article("系统提示", "系统繁忙，请稍后再试。"),
        8: article("第8次学术报告会", "本文仅限校内用户，请登录后查看。", "/8.jpg"),
        9: article("第9次学术报告会", ""),
    }
    changed = {f"/post/{n}": answer for n, answer in answers.items()}
    site.add_posts(range(40))
    site.pages["/login"] = (
        "<title>统一身份认证</title><h1>统一身份认证</h1><p>" + "请先登录，再继续访问本站内容。" * 4
    )
    recrawl(workspace, site)
    before = stored_posts(workspace)
    site.pages |= changed
    report = recrawl(workspace, site)
    assert stored_posts(workspace) == before
    assert (report.error, report.unconfirmed_removals) == (None, 0)
    named = [record.reason.partition(": ")[0] for record in report.set_aside]
    assert sorted(named) == [site.url + path for path in changed]


def test_an_edit_that_mentions_a_login_is_still_an_edit(workspace, site):
    site.add_posts(range(3))
    recrawl(workspace, site)
    site.pages["/post/1"] = article(
        "改名", "报告会 topic1 顺利举行。请登录教务系统报名。", "/1.jpg"
    )
    recrawl(workspace, site)
    assert by_path(workspace)["/post/1"].title == "改名"


def test_nothing_is_removed_while_the_site_is_down_or_the_crawl_is_cut_short(workspace, site):
    site.add_posts(range(12))
    recrawl(workspace, site)
    site.pages["/post/0"] = GONE
    assert recrawl(workspace, site, full=True, max_pages=5).pages_left == 8
    site.pages.clear()
    assert "HTTP 404" in recrawl(workspace, site, confirm=True).error
    assert len(stored_posts(workspace)) == 12


def test_a_moved_post_takes_its_new_url(workspace, site):
    site.add_posts(range(3))
    recrawl(workspace, site)
    site.pages |= {"/new/0": site.pages["/post/0"], "/new/1": site.pages["/post/1"]}
    site.pages |= {"/post/0": (301, {"Location": "/new/0"}, b""), "/post/1": GONE}
    site.list_on_home("/new/1", "/post/2")
    report = recrawl(workspace, site)
    assert {path: post.aliases for path, post in by_path(workspace).items()} == dict.fromkeys(
        ["/new/0", "/new/1", "/post/2"], ()
    )
    assert not (report.removed or report.problems or report.set_aside)
    assert recrawl(workspace, site).changed == 0


def test_an_edit_under_two_urls_leaves_one_post(workspace, site):
    site.pages |= dict.fromkeys(["/a", "/copy"], article("通知", "周一开会。"))
    site.list_on_home("/a", "/copy")
    recrawl(workspace, site)
    for text in ("周二开会。", "周三开会。"):
        site.pages |= dict.fromkeys(["/a", "/copy"], article("通知", text))
        recrawl(workspace, site, recheck=1)
        assert [post.texts for post in stored_posts(workspace)] == [(text,)]


def test_a_full_walk_goes_on_across_runs_and_fetches_each_page_once(workspace, site):
    publish_archive(site, 60)
    recrawl(workspace, site)
    walked, left = [], []
    while not left or left[-1]:
        left.append(recrawl(workspace, site, full=True, max_pages=25).pages_left)
        walked += asked(site, "/post")
    assert len(left) == 3
    assert sorted(walked) == sorted(f"/post/{n}" for n in range(60))


def test_a_time_budget_stops_a_crawl_and_later_ones_finish_it(workspace, site):
    publish_archive(site, 40)
    reports, fetched = [], []
    while not reports or reports[-1].pages_left:
        assert len(reports) < 30
        reports.append(recrawl(workspace, site, full=True, budget=2, delay=0.05))
        fetched += asked(site, "/post")
    assert len(reports) > 1
    assert not any(report.error for report in reports)
    assert [len(post.media) for post in stored_posts(workspace)] == [1] * 40
    assert len(fetched) <= 40 + 2 * len(reports)


def test_a_wider_scope_reaches_pages_behind_unchanged_lists(workspace, site):
    site.sends_etags = True
    site.add_posts(range(4))
    recrawl(workspace, site, rules={"exclude": ["/post/[01]"]})
    recrawl(workspace, site)
    assert len(stored_posts(workspace)) == 4


def test_a_date_that_is_as_young_as_the_response_is_no_validator(workspace, site):
    now, sent = "Tue, 02 Jan 2024 00:00:00 GMT", []
    for modified in (now, "Mon, 01 Jan 2024 00:00:00 GMT", now):
        headers = {
            "Content-Type": "text/html; charset=utf-8",
            "Last-Modified": modified,
            "Date": now,
        }
        site.pages["/"] = (200, headers, article("通知", "正文。").encode())
        recrawl(workspace, site)
        sent.append([h for path, _, h in site.requests if path == "/"][-1]["If-Modified-Since"])
    assert sent == [None, None, "Mon, 01 Jan 2024 00:00:00 GMT"]


def test_a_small_sites_template_is_learned_again_when_it_has_doubled(workspace, site):
    notice = "<p>本站内容未经许可不得转载，联系邮箱见页脚。</p>"
    for count in (1, 8):
        for n in range(count):
            site.pages[f"/post/{n}"] = article(
                f"通知{n}", f"第{n}号正文。</p>{notice}<p>", f"/{n}.jpg"
            )
            site.pages[f"/{n}.jpg"] = picture(n)
        site.add_posts([])
        recrawl(workspace, site, max_pages=9)  # none is left over for the new sample
    assert {post.texts for post in stored_posts(workspace)} == {
        (f"第{n}号正文。",) for n in range(8)
    }


def test_a_collapse_is_seen_in_emptied_lists_and_in_unreadable_posts(workspace, site):
    site.add_posts(range(12))
    recrawl(workspace, site)
    recrawl(workspace, site)
    assert read_standing(workspace, "site").collapse is None
    site.pages["/"] = '<div id="app"></div>'
    recrawl(workspace, site)
    assert "0 links on its list pages, and usually 12" in read_standing(workspace, "site").collapse
    site.add_posts([])
    site.pages |= {f"/post/{n}": '<div id="app"></div>' for n in range(9)}
    recrawl(workspace, site)
    assert "12 known posts were rechecked and 3 found" in read_standing(workspace, "site").collapse


@pytest.mark.parametrize(
    ("url", "target", "label", "expected"),
    [
        ("/xwdt.htm", "/xwdt/12.htm", "下页", True),
        ("/123/list.htm", "/123/list2.htm", "下一页>>", True),
        ("/news/", "/news/index_2.html", "2", True),
        ("/", "/page/2/", "", True),
        ("/posts?id=4", "/posts?id=4&cpage=2", "", True),
        ("/123/list.htm", "/456/list.htm", "通知公告", False),
        ("/list?cat=1&page=1", "/list?cat=2&page=1", "新闻", False),
        ("/", "/xwdt.htm", ">>", False),
        ("/archive/2025", "/archive/2026", "2026", False),
    ],
)
def test_only_a_pager_is_taken_for_one(url, target, label, expected):
    assert is_pager_link(f"http://s{url}", f"http://s{target}", label) is expected


@pytest.mark.parametrize("has_images", [True, False])
def test_an_unknown_notice_in_the_posts_own_frame_waits_for_confirmation(
    workspace, site, has_images
):
    site.add_posts(range(4))
    if not has_images:
        site.pages |= {f"/post/{n}": article(f"通知{n}", f"第{n}号通知的正文。") for n in range(4)}
    recrawl(workspace, site)
    before = stored_posts(workspace)
    for n in range(1 if has_images else 2):
        site.pages[f"/post/{n}"] = article(
            by_path(workspace)[f"/post/{n}"].title, "本文已由作者撤回"
        )
    report = recrawl(workspace, site)
    assert stored_posts(workspace) == before
    assert "--confirm-removals" in report.set_aside[0].reason
    recrawl(workspace, site, confirm=True)
    assert by_path(workspace)["/post/0"].texts == ("本文已由作者撤回",)


def test_a_placeholder_at_every_url_leaves_no_trace(workspace, site):
    publish_archive(site, 15)
    recrawl(workspace, site)
    before = stored_posts(workspace)
    placeholder = (
        "<title>It works</title><h1>It works</h1><p>"
        + "This server has only just been set up. " * 4
    )
    site.pages = dict.fromkeys(site.pages, placeholder)
    assert recrawl(workspace, site).error and recrawl(workspace, site).error
    publish_archive(site, 15)
    assert recrawl(workspace, site).set_aside == ()
    assert stored_posts(workspace) == before


def test_a_wall_at_a_new_url_is_no_post_and_todays_date_is_no_byline(workspace, site):
    about = (
        "<title>简介</title><h1>简介</h1><div>今天是2027年1月2日 星期六</div><p>"
        + "学院成立多年，师资雄厚。" * 9
    )
    site.pages |= {"/wall": article("报告会", "请登录后查看全文"), "/about": about}
    site.list_on_home("/wall", "/about")
    assert "/wall" in recrawl(workspace, site).set_aside[0].reason
    assert [(post.title, post.published) for post in stored_posts(workspace)] == [("简介", None)]


def test_under_a_tight_limit_new_posts_come_in_and_rounds_still_end(workspace, site):
    site.add_posts(range(14))
    sections = {f"/section/{n}": f'<li><a href="/post/{n}">第{n}次</a></li>' for n in range(14)}
    site.pages |= sections
    site.list_on_home(*sections)
    recrawl(workspace, site)
    site.add_posts([99])
    site.list_on_home(*sections, "/post/99")
    site.pages |= {f"/post/{n}": GONE for n in range(12)}
    report = recrawl(workspace, site, max_pages=10, confirm=True)
    assert "/post/99" in by_path(workspace)
    for _ in range(8):
        report = report if report.removed else recrawl(workspace, site, max_pages=10, confirm=True)
    assert by_path(workspace).keys() == {"/post/12", "/post/13", "/post/99"}


def test_an_alias_that_shows_another_post_is_an_alias_no_more(workspace, site):
    site.pages |= dict.fromkeys(["/a", "/copy"], article("通知", "周一开会。"))
    site.list_on_home("/a", "/copy")
    recrawl(workspace, site)
    site.pages["/copy"] = article("喜报", "比赛夺冠。")
    recrawl(workspace, site)
    assert {path: post.aliases for path, post in by_path(workspace).items()} == {
        "/a": (),
        "/copy": (),
    }


def test_one_notice_replaces_no_post_wherever_the_crawl_is_cut(workspace, site):
    def publish(text):
        site.pages |= {f"/post/{n}": article(f"通知{n}", text.format(n)) for n in range(3)}

    publish("第{}号通知的正文。")
    site.add_posts([])
    recrawl(workspace, site)
    before = stored_posts(workspace)
    publish("本文已由作者撤回")
    for _ in range(4):
        recrawl(workspace, site, max_pages=2)
    assert stored_posts(workspace) == before

    publish("第{}号通知的正文。")
    site.pages["/post/0"] = article("通知0", "会议改在周五下午举行")
    for _ in range(7):
        recrawl(workspace, site, max_pages=2)
    assert by_path(workspace)["/post/0"].texts == ("会议改在周五下午举行",)


def test_a_busy_page_or_a_notice_does_not_fix_what_a_url_is(workspace, site):
    site.add_posts(range(4))
    listing = site.pages["/"]
    site.list_on_home("/list", "/about")
    site.pages |= {
        "/list": article("公告", "栏目调整。"),
        "/about": '<p>系统繁忙</p><a href="/">返回</a>',
    }
    recrawl(workspace, site)
    site.pages |= {
        "/list": listing,
        "/about": "<title>简介</title><h1>简介</h1>" + "师资雄厚。" * 20,
    }
    recrawl(workspace, site)
    assert "/about" in by_path(workspace)
    assert Ledger(workspace.series(LEDGERS, "site")).entries[f"{site.url}/list"].is_hub


def test_two_sources_with_one_page_do_not_replace_each_others_post_for_ever(workspace, site):
    site.add_posts(range(6))
    for n in range(6):
        site.pages[f"/post/{n}"] = article(f"通知{n}", f"第{n}号正文。</p><p>未经许可不得转载。")
    sources = [
        Source(name="all", urls=[site.url]),
        Source(name="one", urls=[site.url], scope=["/post/1"]),
    ]
    with workspace.writing() as writer:
        made = [crawl(writer, [source], CrawlSettings()).tally.made for source in sources * 2]
    assert made == [1, 1, 0, 0]
