import calendar
import gzip
import resource
import secrets
import struct
import subprocess
import zlib

import pytest

from corpus.ledger import Ledger
from corpus.reports import read_standing
from corpus.settings import CrawlSettings
from corpus.workspace import LEDGERS
from crawler import limits
from tests.crawler.test_crawl import by_path, run_crawl
from tests.crawler.test_embeds import pdf
from tests.crawler.test_extraction import PROSE
from tests.parts import Site, article, command, picture, stored_posts

HTML = {"Content-Type": "text/html; charset=utf-8"}
MEMORY_CAP = 1536 << 20


class Endless(dict):
    """Pages that are made up for every path below /trap."""

    def __init__(self, pages, make):
        super().__init__(pages)
        self.make = make

    def get(self, path, default=None):
        return self.make(path) if path.startswith("/trap") else super().get(path, default)


def month_sheet(path):
    year, month, *day = map(int, path.split("/")[2:] or (2027, 1))
    turns = (divmod(year * 12 + month - 1 + step, 12) for step in (-12, -1, 1, 12))
    links = "".join(f'<a href="/trap/{y}/{m + 1}">{y}年{m + 1}月</a>' for y, m in turns)
    if day:
        return f"<h1>{year}年{month}月{day[0]}日</h1><p>{year}-{month}-{day[0]}</p><p>当天没有活动。</p>{links}"
    days = range(1, calendar.monthrange(2000 + year % 400, month)[1] + 1)
    cells = "".join(f'<td><a href="/trap/{year}/{month}/{n}">{n}</a></td>' for n in days)
    return f"<title>活动日历</title><h1>{year}年{month}月</h1>{links}<table>{cells}</table>"


def session_loop(_):
    links = "".join(f'<a href="/trap/{secrets.token_hex(12)}0/{n}">栏目</a>' for n in range(9))
    return f"<p>会话 {secrets.token_hex(12)}0</p>{links}"


def growing_path(path):
    return f"<p>没有找到 {path}</p>" + "".join(
        f'<a href="{name}/">{name}</a>' for name in "abcdefgh"
    )


def empty_pages(path):
    number = int(path.partition("=")[2] or 1)
    return f'<p>第 {number} 页，没有内容。</p><a href="/trap/?page={number + 1}">下一页</a>'


@pytest.mark.parametrize(
    ("trap", "most"),
    [(month_sheet, 900), (session_loop, 20), (growing_path, 300), (empty_pages, 40)],
)
def test_endless_urls_end_and_are_not_asked_for_nightly(workspace, site, trap, most):
    site.add_posts(range(3))
    site.pages["/"] += '<a href="/trap/">日历</a>'
    site.pages = Endless(site.pages, lambda path: trap(path.rstrip("/")))
    (report,) = run_crawl(workspace, site.url).reports
    assert (report.pages_left, report.error, len(stored_posts(workspace))) == (0, None, 3)
    assert len(site.paths) < most
    assert all("repeats earlier pages" in record.reason for record in report.set_aside)
    assert 0 < len(report.set_aside) < 10
    entries = Ledger(workspace.series(LEDGERS, site.url)).entries.values()
    assert sum(entry.is_hub for entry in entries) < most / 3 + 20


def test_depth_is_limited_but_the_length_of_a_list_is_not(workspace, site):
    site.add_posts(range(60))
    for n in range(60):
        entry = f'<li><a href="/post/{n}">第{n}次学术报告会</a></li>'
        site.pages[f"/list?page={n}"] = f'{entry}<a href="/list?page={n + 1}">下一页</a>'
        site.pages[f"/chain/{n}"] = article(
            f"连载{n}", f'{n}{PROSE}<a href="/chain/{n + 1}">续</a>'
        )
    site.list_on_home("/list?page=0", "/chain/0")
    (report,) = run_crawl(workspace, site.url, settings=CrawlSettings(max_depth=5)).reports
    assert by_path(workspace).keys() == {
        *(f"/post/{n}" for n in range(60)),
        *(f"/chain/{n}" for n in range(5)),
    }
    assert ["/chain/4" in it.reason and "max_depth" in it.reason for it in report.set_aside] == [
        True
    ]


@pytest.mark.parametrize("window", [1, 60])
def test_a_long_list_of_numbered_titles_is_no_calendar(workspace, site, window):
    site.add_posts(range(60))
    for n in range(60):
        pager = "".join(
            f'<a href="/?page={to}">{to}</a>' for to in range(n + 1, min(60, n + 1 + window))
        )
        site.pages[f"/?page={n}" if n else "/"] = f'<li><a href="/post/{n}">第{n}期</a></li>{pager}'
    assert run_crawl(workspace, site.url).reports[0].posts == 60


def png_header(side):
    fields = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + fields + struct.pack(">I", zlib.crc32(fields))
    return b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT"


def test_under_a_memory_cap_all_that_is_over_a_limit_is_listed_and_the_rest_kept(workspace, site):
    bomb = gzip.compress(b" " * (64 << 20), 1) * 32
    refused = {
        "/huge": ((200, HTML, b" " * (limits.MAX_PAGE_BYTES + 1)), "limit of 24 MB"),
        "/packed": ((200, HTML | {"Content-Encoding": "gzip"}, bomb), "limit of 24 MB"),
        "/tags": ("<b>" * (limits.MAX_TAGS + 1), "tags"),
        "/loop": ((302, {"Location": "/loop"}, b""), "10 redirects"),
        "/sitemap.xml": (bomb, "limit of 50 MB"),
        "/huge.jpg": (b" " * (65 << 20), "limit of 64 MB"),
        "/pixels.png": (png_header(60_000), "pixels"),
    }
    kept = {
        "/images": article("图片", "正文。", "/huge.jpg", "/pixels.png", "/1.jpg"),
        "/many": article(
            "相册", "正文。", *(f"/1.jpg?{n}" for n in range(limits.MAX_POST_IMAGES + 2))
        ),
        "/nested": article("嵌套", "<div>字" * 20_000),
        "/wide": article("表格", "<tr><td>名字</td></tr>" * 90_000),
        "/vast": article("巨幅", '<embed src="/vast.pdf">'),
    }
    site.pages |= kept | {path: page for path, (page, _) in refused.items()}
    site.pages |= {"/1.jpg": picture(1), "/vast.pdf": pdf(1, (900_000, 900_000))}
    site.pages["/download"] = (200, {"Content-Type": "application/zip"}, b" " * (30 << 20))
    site.list_on_home(*kept, "/huge", "/packed", "/tags", "/loop", "/download")
    subprocess.run(
        command("crawl", site.url, "-w", workspace.location),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
        check=True,
    )
    report = read_standing(workspace, site.url.removeprefix("http://")).report
    reasons = [record.reason for record in report.set_aside]
    causes = {path: cause for path, (_, cause) in refused.items()} | {"/many": "last 2 image(s)"}
    assert by_path(workspace).keys() == kept.keys()
    assert len(reasons) == len(causes)
    for path, cause in causes.items():
        assert any(f"{path}: " in reason and cause in reason for reason in reasons), path


FORM = '<title>统一身份认证</title><form><input type="password"></form><a href="/post/0">帮助</a>'


def test_a_source_that_meets_a_login_wall_fails_and_says_how_to_log_in(workspace):
    walls = [
        FORM,
        (401, {}, b""),
        (302, {"Location": "https://sso.example/cas?ticket=hush"}, b""),
        (302, {"Location": "/user/login.jsp"}, b""),
    ]
    with Site() as start, Site() as most, Site() as few:
        for site, count in ((start, 1), (most, 6), (few, 20)):
            site.add_posts(range(count))
            site.pages |= {f"/post/{n}": wall for n, wall in enumerate(walls, 1)}
            site.pages["/post/5"] = article("报告会", "请登录后查看全文")
        start.pages["/"] = FORM
        few.pages["/post/0"] += '<form>登录 <input type="password"></form>'
        reports = run_crawl(workspace, start.url, most.url, few.url).reports
    assert ["sources.cookies" in (report.error or "") for report in reports] == [True, True, False]
    assert [(report.posts, len(report.set_aside)) for report in reports[1:]] == [(1, 5), (15, 5)]
    assert not any("hush" in record.reason for record in reports[1].set_aside)
