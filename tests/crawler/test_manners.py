import gzip
import socket
import ssl
import time
from email.utils import formatdate
from http.server import ThreadingHTTPServer
from itertools import chain, repeat
from urllib.parse import quote

import pytest
import trustme

from corpus.child import start_child
from corpus.retry_after import seconds_in
from corpus.settings import CrawlSettings, Source
from crawler.cookies import Cookie
from crawler.fetcher import MAX_RULES_BYTES
from crawler.step import crawl
from tests.crawler.test_crawl import by_path, run_crawl
from tests.parts import Site, article, files_holding, picture, stored_posts

# To the early check, which gives no port, rebinding.test shows a public address.
# Every connection is given a loopback one; spare.test has two, and the first is dead.
STUB_RESOLVER = """
import socket

def getaddrinfo(host, port, *_, **__):
    is_fooled = port is None and host == b"rebinding.test"
    found = ["8.8.8.8"] if is_fooled else ["127.0.0.2"] * (host == "spare.test") + ["127.0.0.1"]
    return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (one, port or 0)) for one in found]

socket.getaddrinfo = getaddrinfo
"""


@pytest.fixture
def campus(site, tmp_path, monkeypatch):
    """The site under a name, and so not known to be on loopback. Every connection stays there."""
    (tmp_path / "sitecustomize.py").write_text(STUB_RESOLVER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setattr("crawler.step.start_child", start_child)  # a fork would not read that
    monkeypatch.setenv("no_proxy", "*")
    return f"http://campus.test:{site.port}"


def refuse_once(site, path, answer):
    """`answer` is called for the first request; later ones get the page."""
    answers = chain([answer], repeat(lambda page=site.pages[path]: page))
    site.pages[path] = lambda: next(answers)()


def test_a_site_that_says_too_many_is_left_alone_for_a_while(workspace):
    with Site() as seconds, Site() as date, Site() as silent:
        refusals = {
            seconds: lambda: (429, {"Retry-After": "1"}, b""),
            date: lambda: (429, {"Retry-After": formatdate(time.time() + 2, usegmt=True)}, b""),
            silent: lambda: (429, {}, b""),
        }
        for site, refusal in refusals.items():
            site.pages["/post/0"] = article("通知", f"{site.port} 号正文。")
            site.list_on_home("/post/0")
            refuse_once(site, "/post/0", refusal)
        run_crawl(workspace, *(site.url for site in refusals), delay=0.01)
    for site in refusals:
        refused = site.paths.index("/post/0")
        assert site.requests[refused + 1][1] - site.requests[refused][1] > 0.9
    assert len(stored_posts(workspace)) == 3


def test_a_long_retry_after_ends_the_crawl_and_the_next_goes_on(workspace, site):
    site.add_posts(range(5))
    refuse_once(site, "/post/2", lambda: (503, {"Retry-After": "7200"}, b""))
    (report,) = run_crawl(workspace, site.url, delay=0.01).reports
    assert "left alone for 120 min" in report.error
    assert site.paths[-1] == "/post/2"
    run_crawl(workspace, site.url)
    assert (len(stored_posts(workspace)), site.paths.count("/post/0")) == (5, 1)


def test_a_retry_after_date_without_a_zone_is_in_gmt(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        seconds = seconds_in(time.asctime(time.gmtime(time.time() + 1000)))
    time.tzset()
    assert 0 < seconds <= 1000


def test_an_image_host_that_wants_a_long_pause_costs_only_its_images(workspace, site):
    with Site() as busy, Site() as slow:
        busy.pages["/a.jpg"] = (503, {"Retry-After": "7200"}, b"")
        slow.pages["/robots.txt"] = "User-agent: *\nCrawl-delay: 86400"
        site.add_posts([1])
        site.pages["/post/1"] = article(
            "通知", "正文。", f"{busy.url}/a.jpg", f"{slow.url}/a.jpg", "/1.jpg"
        )
        hosts = [f"127.0.0.1:{host.port}" for host in (busy, slow)]
        (report,) = run_crawl(workspace, site.url, image_hosts=hosts).reports
    assert (report.error, len(stored_posts(workspace)[0].media)) == (None, 1)
    assert ["left alone" in record.reason for record in report.set_aside] == [True, True]


def test_robots_txt_is_read_as_its_standard_says(workspace, site):
    """From another host, to its limit, and by the product's name alone."""
    rules = "User-agent: crawler\nAllow: /\nUser-agent: *\nDisallow: /post/1\nSitemap: /map.txt\n#"
    cut = "\nDisallow: /post/"
    site.add_posts(range(3))
    site.list_on_home("/post/0", "/post/1")
    site.pages["/map.txt"] = f"{site.url}/post/2".encode()
    with Site() as other:
        other.pages["/rules"] = rules.ljust(MAX_RULES_BYTES - len(cut), "#") + cut + "9"
        site.pages["/robots.txt"] = (301, {"Location": f"{other.url}/rules"}, b"")
        run_crawl(workspace, site.url, image_hosts=[f"127.0.0.1:{other.port}"])
    assert by_path(workspace).keys() == {"/post/0", "/post/2"}


def test_odd_headers_are_read_as_a_browser_reads_them(workspace, site):
    site.add_posts(range(3))
    html, pages = {"Content-Type": "text/html; charset=utf-8"}, site.pages
    twice = gzip.compress(gzip.compress(pages["/post/1"].encode()))
    moved = "/通知".encode("gbk")
    pages[quote(moved)] = pages["/post/2"]
    pages["/post/0"] = (200, html | {"Content-Encoding": "UTF-8"}, pages["/post/0"].encode())
    pages["/post/1"] = (200, html | {"Content-Encoding": "gzip, gzip"}, twice)
    pages["/post/2"] = (302, {"Location": moved.decode("latin-1")}, b"")
    run_crawl(workspace, site.url)
    assert by_path(workspace).keys() == {"/post/0", "/post/1", "/%CD%A8%D6%AA"}


def test_a_site_is_reached_over_ipv6(workspace, monkeypatch):
    monkeypatch.setattr(ThreadingHTTPServer, "address_family", socket.AF_INET6)
    try:
        site = Site("::1")
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with site:
        site.add_posts([1])
        assert run_crawl(workspace, f"http://[::1]:{site.port}").reports[0].posts == 1


def test_a_site_is_reached_at_its_second_address(workspace, site, campus):
    site.pages["/"] = article("通知", "正文。")
    (report,) = run_crawl(workspace, campus.replace("campus", "spare"), delay=0).reports
    assert report.posts == 1


def test_a_campus_host_may_be_private_but_no_page_leads_to_another(workspace, site, campus):
    with Site() as inside:
        inside.pages["/a.jpg"] = picture(2)
        hosts = ["intranet.test", "rebinding.test", "127.0.0.1", "localhost"]
        away = [f"http://{host}:{inside.port}/a.jpg" for host in hosts]
        site.pages["/"] = article("通知", "正文。", "/own.jpg", "/moved.jpg", *away)
        site.pages |= {"/own.jpg": picture(1), "/moved.jpg": (302, {"Location": away[1]}, b"")}
        (report,) = run_crawl(workspace, campus, delay=0).reports
        assert inside.requests == []
    assert (len(stored_posts(workspace)[0].media), len(report.set_aside)) == (1, 5)


def test_cookies_go_to_their_own_site_alone_and_are_stored_nowhere(workspace, site, tmp_path):
    file = tmp_path / "cookies.txt"
    lines = [
        "\ufeff# Netscape HTTP Cookie File",
        "",
        "#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\tsession\thush-hush",
        ".bank.example\tTRUE\t/\tFALSE\t0\tother\thush-hush",
    ]
    file.write_text("\r\n".join(lines), newline="")
    site.add_posts([1])
    site.pages["/post/1"] = article("通知", "正文。", "/1.jpg", "/post/delete?id=1")
    site.list_on_home("/post/1", "/user/logout.html", "/deletePost?id=1")
    with Site() as other:
        other.add_posts([2])
        sources = [
            Source(name="mine", urls=[site.url], cookies=file),
            Source(name="other", urls=[other.url]),
        ]
        with workspace.writing() as writer:
            crawl(writer, sources, CrawlSettings())
    assert {headers["Cookie"] for _, _, headers in site.requests} == {"session=hush-hush"}
    assert {headers["Cookie"] for _, _, headers in other.requests} == {None}
    assert set(site.paths) == {"/robots.txt", "/", "/post/1", "/sitemap.xml", "/1.jpg"}
    assert files_holding(workspace, "hush-hush") == []

    file.write_text("session=hush-hush")
    (report,) = run_crawl(workspace, site.url, cookies=file).reports
    assert "line 1" in report.error
    assert "hush" not in report.error


@pytest.mark.parametrize(
    ("changes", "url", "is_sent"),
    [
        ({}, "http://www.a.edu/team/1", True),
        ({}, "http://nota.edu/team/1", False),
        ({}, "http://a.edu/teamwork", False),
        ({"subdomains": "FALSE"}, "http://www.a.edu/team", False),
        ({"secure": "TRUE"}, "http://a.edu/team", False),
        ({"secure": "TRUE"}, "https://a.edu/team", True),
        ({"expires": "1"}, "http://a.edu/team", False),
    ],
)
def test_a_cookie_keeps_to_its_host_path_scheme_and_time(changes, url, is_sent):
    cookie = Cookie(".a.edu", "TRUE", "/team", "FALSE", "0", "name", "value")
    assert cookie._replace(**changes).goes_to(url) is is_sent


def test_a_certificate_is_verified_unless_its_source_says_otherwise(
    workspace, tmp_path, monkeypatch
):
    authority = trustme.CA()

    def serve(name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(context)
        return Site(tls=context)

    def errors(**sources):
        with workspace.writing() as writer:
            chosen = [Source(name=name, **fields) for name, fields in sources.items()]
            return {r.name: r.error for r in crawl(writer, chosen, CrawlSettings()).reports}

    with serve("localhost") as right, serve("another.example") as wrong:
        right.add_posts([1])
        wrong.add_posts([2])
        found = errors(strict={"urls": [right.url]}, lax={"urls": [right.url], "verify_tls": False})
        assert ("SSL_CERT_FILE" in found["strict"], found["lax"]) == (True, None)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        found = errors(right={"urls": [right.url]}, wrong={"urls": [wrong.url]})
        assert (found["right"], "cannot be verified" in found["wrong"]) == (None, True)
