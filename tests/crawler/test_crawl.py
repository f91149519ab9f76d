import base64
from datetime import date
from itertools import pairwise

from corpus.digests import sha256
from corpus.ledger import Ledger
from corpus.settings import CrawlSettings, Source
from corpus.workspace import LEDGERS
from crawler import template
from crawler.step import crawl
from tests.parts import Site, article, checksums, free_port, picture, stored_posts
from tuwen.demo.server import SITE, serving


def run_crawl(workspace, *urls, settings=None, **source):
    sources = [Source(name=url, urls=[url], **source) for url in urls]
    with workspace.writing() as writer:
        return crawl(writer, sources, settings or CrawlSettings())


def by_path(workspace):
    return {"/" + post.url.split("/", 3)[3]: post for post in stored_posts(workspace)}


def test_the_demo_site_gives_its_posts_and_their_images_only(workspace):
    with serving(SITE) as url:
        run_crawl(workspace, url)
    posts = by_path(workspace)
    assert posts.keys() == {f"/posts/{path.name}" for path in (SITE / "posts").iterdir()}
    images = {media.sha256 for post in posts.values() for media in post.media}
    assert images == {sha256(path.read_bytes()) for path in (SITE / "images").iterdir()}
    assert all(post.author and post.published and post.texts for post in posts.values())
    assert not any("子虚大学信息与设计学院" in post.title for post in posts.values())


def test_a_recrawl_commits_only_what_has_changed(workspace, site):
    site.add_posts(range(3))
    run_crawl(workspace, site.url)
    before = checksums(workspace.location)
    assert run_crawl(workspace, site.url).tally.made == 0
    assert checksums(workspace.location).items() >= before.items()

    site.pages["/post/1"] = article("第1次学术报告会", "报告会改期。", "/1.jpg")
    run_crawl(workspace, site.url)
    assert workspace.batches[workspace.snapshot().batches[-1]].manifest.counts["posts"] == 1
    post = by_path(workspace)["/post/1"]
    assert (post.texts, post.author, post.published) == (
        ("报告会改期。",),
        "林小满",
        date(2026, 3, 14),
    )
    assert len(stored_posts(workspace)) == 3


def test_robots_rules_and_pace_are_obeyed(workspace, site):
    site.add_posts(range(3))
    site.pages["/robots.txt"] = (
        b"User-agent: *\nDisallow: /post/1\nDisallow: /2.jpg\nCrawl-delay: 0.2"
    )
    site.pages["/post/3"] = (302, {"Location": "/post/1"}, b"")
    site.add_posts([])
    run_crawl(workspace, site.url)
    assert not {"/post/1", "/2.jpg"} & set(site.paths)
    assert by_path(workspace).keys() == {"/post/0", "/post/2"}
    times = [moment for _, moment, _ in site.requests]
    assert times[-1] - times[1] >= 0.18 * (len(times) - 2)
    assert all(headers["User-Agent"].startswith("tuwen/") for _, _, headers in site.requests)


def test_a_site_that_is_not_on_loopback_gets_a_request_a_second(workspace, site, monkeypatch):
    monkeypatch.setenv("http_proxy", site.url)  # so the name is never looked up
    monkeypatch.delenv("no_proxy", raising=False)
    site.pages["http://campus.invalid/"] = article("通知", "正文。")
    assert run_crawl(workspace, "http://campus.invalid/").reports[0].posts == 1
    assert [later[1] - earlier[1] > 0.8 for earlier, later in pairwise(site.requests)] == [True] * 2


def test_nothing_outside_a_loopback_site_is_fetched(workspace, site):
    with Site() as other_port, Site("127.0.0.2") as other_host:
        away = [other_port.url, other_host.url]
        site.pages["/post/0"] = article(
            "通知", "正文。", *(f"{url}/a.jpg" for url in away), "/moved.jpg"
        )
        for path in ("/moved.jpg", "/moved", "/robots.txt"):
            site.pages[path] = (302, {"Location": other_host.url + path}, b"")
        site.list_on_home("/post/0", "/moved", *away)
        (report,) = run_crawl(workspace, site.url).reports
        assert other_port.requests == other_host.requests == []
    assert [("out of bounds" in record.reason) for record in report.set_aside] == [True] * 3


def test_scope_exclusions_and_the_page_limit_bound_a_crawl(workspace, site):
    site.add_posts(range(20))
    rules = {"scope": [r"/post/1"], "exclude": [r"/post/10"]}
    (report,) = run_crawl(workspace, site.url, settings=CrawlSettings(max_pages=4), **rules).reports
    assert by_path(workspace).keys() == {"/post/1", "/post/11", "/post/12"}
    assert "max_pages left 7 page" in report.remarks[0]


def test_copies_become_aliases_but_equal_titles_do_not(workspace, site):
    site.pages |= {
        "/a": article("通知", "甲。"),
        "/b": article("通知", "乙。"),
        "/copy": article("通知", "甲。"),
    }
    site.list_on_home("/a", "/b", "/copy")
    run_crawl(workspace, site.url)
    assert {path: post.aliases for path, post in by_path(workspace).items()} == {
        "/a": (f"{site.url}/copy",),
        "/b": (),
    }
    site.list_on_home("/copy", "/b", "/a")
    assert run_crawl(workspace, site.url).tally.made == 0


def test_broken_images_are_set_aside_and_their_post_is_kept(workspace, site):
    inline = "data:image/jpeg;base64," + base64.b64encode(picture(2)).decode()
    site.pages["/"] = article(
        "通知", "正文。", "/gone.jpg", "/junk.jpg", "/dot.png", "/good.jpg", inline
    )
    site.pages |= {
        "/junk.jpg": b"<html>",
        "/dot.png": picture(0, (16, 16)),
        "/good.jpg": picture(1),
    }
    (report,) = run_crawl(workspace, site.url).reports
    assert [media.sha256 for media in stored_posts(workspace)[0].media] == [
        sha256(picture(n)) for n in (1, 2)
    ]
    gone, junk = (record.reason for record in report.set_aside)
    assert "gone.jpg: HTTP 404" in gone
    assert "junk.jpg: not an image" in junk


def test_an_outage_loses_nothing_and_is_made_good_later(workspace, site):
    site.add_posts(range(3))
    site.pages["/0.jpg"] = (503, {}, b"")
    run_crawl(workspace, site.url)
    assert by_path(workspace)["/post/0"].media == ()

    site.add_posts(range(3))
    site.pages["/1.jpg"] = site.pages["/post/2"] = (503, {}, b"")
    assert run_crawl(workspace, site.url).tally.set_aside == 1
    assert [len(post.media) for post in stored_posts(workspace)] == [1, 1, 1]


def test_a_known_image_that_stops_loading_is_kept(workspace, site):
    site.add_posts(range(2))
    run_crawl(workspace, site.url)
    site.pages |= {"/0.jpg": (403, {}, b""), "/1.jpg": "<p>请先登录</p>"}
    site.pages["/post/0"] = article("第0次学术报告会", "报告会改期。", "/0.jpg")
    run_crawl(workspace, site.url)
    posts = by_path(workspace)
    assert [posts[f"/post/{n}"].media[0].sha256 for n in (0, 1)] == [
        sha256(picture(n)) for n in (0, 1)
    ]
    assert posts["/post/0"].texts == ("报告会改期。",)


def test_a_maintenance_page_replaces_no_post(workspace, site):
    site.add_posts(range(3))
    run_crawl(workspace, site.url)
    before = stored_posts(workspace)
    notice = "<title>系统维护</title><h1>系统维护</h1><p>" + "系统正在升级，请稍后再试。" * 9
    site.pages |= {f"/post/{number}": notice for number in range(3)}
    (report,) = run_crawl(workspace, site.url).reports
    assert stored_posts(workspace) == before
    assert report.error and len(report.set_aside) == 3


def test_each_failing_source_says_why_and_the_rest_go_on(workspace, site):
    site.add_posts([0])
    with Site() as closed, Site() as empty:
        closed.pages["/robots.txt"] = b"User-agent: *\nDisallow: /"
        empty.pages["/"] = "<p>建设中</p>"
        urls = [f"http://127.0.0.1:{free_port()}", closed.url, empty.url, site.url]
        errors = {report.name: report.error for report in run_crawl(workspace, *urls).reports}
    for url, cause in zip(urls, ["does not answer", "robots.txt forbids", "no post"], strict=False):
        assert cause in errors[url]
    assert errors[site.url] is None
    assert len(stored_posts(workspace)) == 1


def test_gbk_is_read_even_under_a_wrong_header(workspace, site):
    html = '<meta charset="gb2312">' + article("镕基讲堂", "正文。")
    site.pages["/"] = (200, {"Content-Type": "text/html; charset=ISO-8859-1"}, html.encode("gbk"))
    run_crawl(workspace, site.url)
    assert stored_posts(workspace)[0].title == "镕基讲堂"


def test_a_large_sites_template_is_frozen(workspace, site):
    site.add_posts(range(template.SAMPLE_PAGES + 10))
    run_crawl(workspace, site.url)
    frozen = Ledger(workspace.series(LEDGERS, site.url)).site["template"]
    site.add_posts(range(1000, 1300))
    assert run_crawl(workspace, site.url).reports[0].changed == 300
    assert Ledger(workspace.series(LEDGERS, site.url)).site["template"] == frozen
