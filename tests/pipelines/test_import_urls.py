import base64
import gzip
import socket
import ssl
import threading
import time

import aiohttp
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import trustme

from corpus.addresses import is_public_address
from corpus.batches import BatchWriter
from corpus.logins import without_credentials
from corpus.marks import Marks
from corpus.settings import IMPORTED_URLS, Settings, Source
from corpus.takedowns import order_takedown
from pipelines.importing import tables
from pipelines.importing.hosts import Host
from pipelines.importing.step import Import, import_sources
from tests.parts import Site, files_holding, picture, stored_posts, write_table
from tests.pipelines.test_import_formats import (
    ONE,
    PAIRS,
    TWO,
    assert_reasons,
    chinese_clip,
    contents,
    hub_parquet,
    img2dataset,
    run_import,
    write,
    write_tar,
)

PUBLIC, PRIVATE = "127.0.0.2", "127.0.0.1"


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """A resolver in which one loopback address stands for the public web."""
    answers = {"localhost": [PRIVATE], PRIVATE: [PRIVATE], PUBLIC: [PUBLIC]}

    def addresses_of(name):
        if name not in answers:
            raise OSError("unknown name")
        return [answers[name].pop(0) if len(answers[name]) > 1 else answers[name][0]]

    monkeypatch.setattr("pipelines.importing.hosts.addresses_of", addresses_of)
    monkeypatch.setattr("pipelines.importing.guard.is_public_address", PUBLIC.__eq__)
    monkeypatch.setattr("pipelines.importing.downloader.BACKOFF", 0.01)
    for scheme in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{scheme}_proxy", raising=False)
        monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)
    return answers


@pytest.fixture
def site(site):
    site.pages |= {"/1.jpg": ONE, "/2.jpg": TWO}
    return site


@pytest.fixture
def public():
    with Site(PUBLIC) as served:
        yield served


@pytest.fixture
def silent():
    with socket.create_server((PRIVATE, 0)) as listener:
        yield "http://{}:{}".format(*listener.getsockname())


@pytest.fixture
def table(tmp_path):
    def of(*urls):
        rows = [{"image": url, "text": f"图{n}"} for n, url in enumerate(urls)]
        return write_table(tmp_path / "t.csv", rows)

    return of


def redirect(location):
    return 302, {"Location": location}, b""


def test_urls_are_downloaded_once_and_a_failure_is_tried_again(workspace, site, table):
    site.pages |= {"/copy": ONE, "/page": "<html>"}
    paths = ["/1.jpg", "/1.jpg", "/copy", "/late.jpg", "/page"]
    path = table(*(site.url + path for path in paths), "http://no.test/a", "http://a:b/")
    reasons = sorted(record.reason for record in run_import(workspace, path).set_aside)
    causes = [f"row 5: image {site.url}/late.jpg: HTTP 404", "not an image", "not found", "valid"]
    assert all(cause in reason for cause, reason in zip(causes, reasons, strict=True))
    assert contents(workspace) == [(("图0", "图1"), [ONE]), (("图2",), [ONE])]
    assert sorted(site.paths) == sorted(set(paths))
    assert site.requests[0][2]["User-Agent"].startswith("tuwen/")
    site.requests.clear()
    site.pages["/late.jpg"] = TWO
    assert run_import(workspace, path).changed == 1
    assert sorted(site.paths) == ["/late.jpg", "/page"]


def test_an_edited_caption_or_a_twin_url_downloads_nothing(workspace, site, tmp_path):
    site.pages["/copy"] = ONE
    rows = f"image,text\n{site.url}/1.jpg,甲\n{site.url}/copy,甲"
    run_import(workspace, write(tmp_path / "t.csv", rows))
    run_import(workspace, write(tmp_path / "t.csv", rows.replace("甲", "乙")))
    assert (contents(workspace), len(site.paths)) == ([(("乙",), [ONE])], 2)


def test_a_stopped_import_keeps_its_batches_and_resumes(workspace, site, table, monkeypatch):
    site.pages |= {f"/{n}": picture(n) for n in range(12)}
    path = table(*(f"{site.url}/{n}" for n in range(12)))
    monkeypatch.setattr("corpus.batches.MAX_POSTS", 5)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        add = BatchWriter.add

        def add_until_stopped(self, *post):
            if len(self.known) == 7:
                raise KeyboardInterrupt
            add(self, *post)

        patch.setattr(BatchWriter, "add", add_until_stopped)
        run_import(workspace, path)
    kept = {post.media[0].url for post in stored_posts(workspace)}
    before = {url: site.paths.count(url.removeprefix(site.url)) for url in kept}
    assert (len(kept), run_import(workspace, path).changed) == (5, 7)
    assert before == {url: site.paths.count(url.removeprefix(site.url)) for url in kept}
    assert len(stored_posts(workspace)) == 12


def test_downloads_overlap_up_to_the_cap_of_their_host(workspace, site, table):
    four, active, most = threading.Barrier(4, timeout=20), [], []

    def page():
        active.append(1)
        four.wait()
        time.sleep(0.02)
        most.append(len(active))
        active.pop()
        return ONE

    site.pages["/p"] = page
    assert_reasons(run_import(workspace, table(*(f"{site.url}/p?{n}" for n in range(12)))))
    assert max(most) == 4


def test_retry_after_is_heeded_and_a_long_one_ends_the_hosts_downloads(workspace, site, table):
    answers = iter([(503, {}, b""), (429, {"Retry-After": 1}, b""), ONE])
    site.pages |= {"/busy": lambda: next(answers), "/shut": (503, {"Retry-After": 9999}, b"")}
    assert_reasons(run_import(workspace, table(f"{site.url}/busy")))
    assert site.requests[2][1] - site.requests[1][1] >= 1
    report = run_import(workspace, table(*(f"{site.url}/shut?{n}" for n in range(20)), ""))
    assert_reasons(report, *["asks for a pause"] * 20)
    assert len(site.requests) <= 3 + 4


def test_a_download_that_goes_on_or_round_is_given_up(workspace, site, silent, table, monkeypatch):
    site.pages["/loop"] = redirect("/loop")
    site.pages["/packed"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(TWO))
    report = run_import(workspace, table(f"{site.url}/loop", f"{site.url}/packed"))
    assert_reasons(report, "limit of 10 redirects")
    assert contents(workspace) == [(("图1",), [TWO])]
    monkeypatch.setattr("pipelines.importing.downloader.GRACE", 0.2)
    assert_reasons(run_import(workspace, table(silent, "")), "over the time limit")


def test_a_cut_body_is_not_stored_and_a_long_header_is_no_fault(workspace, site, table):
    site.pages["/cut"] = (200, {"Content-Length": 9 * len(ONE)}, ONE)
    site.pages["/long"] = (200, {"Content-Security-Policy": "a" * 20_000}, TWO)
    report = run_import(workspace, table(f"{site.url}/cut", f"{site.url}/long"))
    assert_reasons(report, "the download failed")
    assert (contents(workspace), site.paths.count("/cut")) == ([(("图1",), [TWO])], 3)


def test_a_host_that_does_not_answer_is_left_alone(workspace, silent, table, monkeypatch):
    monkeypatch.setattr("pipelines.importing.hosts.MAX_SILENCE", 0.05)
    report = run_import(workspace, table(*(f"{silent}/{n}" for n in range(60)), ""))
    assert_reasons(report, *["has stopped answering"] * 60)


def test_a_host_that_drops_connections_for_a_moment_loses_no_row(
    workspace, site, table, monkeypatch
):
    monkeypatch.setattr("pipelines.importing.downloader.BACKOFF", 0.2)
    get, began = Host.get, []

    async def restarting(host, *arguments):
        began.append(time.monotonic())
        if began[-1] - began[0] < 0.15:
            raise aiohttp.ServerDisconnectedError
        return await get(host, *arguments)

    monkeypatch.setattr(Host, "get", restarting)
    assert_reasons(run_import(workspace, table(*(f"{site.url}/1.jpg?{n}" for n in range(60)))))


def test_a_redirect_in_gbk_is_followed(workspace, site, table):
    site.pages |= {"/go": redirect("/图.jpg".encode("gbk").decode("latin-1")), "/%CD%BC.jpg": ONE}
    assert_reasons(run_import(workspace, table(f"{site.url}/go", "")))


def test_credentials_are_sent_to_their_host_and_never_stored(workspace, site, public, table):
    site.pages["/away"] = redirect(f"{public.url}/2.jpg")
    public.pages["/2.jpg"] = TWO
    login = site.url.replace("//", "//me:hunter2@")
    paths = [
        "/1.jpg?token=hunter2&X-Amz-Signature=hunter2%2F%7e",
        "/away",
        "/none?password=hunter2",
    ]
    report = run_import(workspace, table(*(login + path for path in paths)))
    assert_reasons(report, "HTTP 404")
    assert set(site.paths) == set(paths)
    sent = {headers["Authorization"] for _, _, headers in site.requests}
    assert sent == {f"Basic {base64.b64encode(b'me:hunter2').decode()}"}
    assert public.requests[0][2]["Authorization"] is None
    assert files_holding(workspace, "hunter2") == []


def test_urls_that_differ_only_in_a_token_stay_apart():
    one, two = (without_credentials(f"http://a/get?id=1&token={token}") for token in "xy")
    assert one != two
    assert without_credentials(one) == one
    assert without_credentials("http://a/b@2x.jpg?w=3") == "http://a/b@2x.jpg?w=3"


def test_a_dry_run_and_a_takedown_send_nothing(workspace, site, table):
    path = table(f"{site.url}/1.jpg", f"{site.url}/2.jpg")
    idle = BatchWriter(workspace.batches, {}, lambda _: None)
    for target, count in ((path, 2), (f"{site.url}/t.csv", 0)):
        news = Import(workspace, Settings().source_for(str(target)), idle).news()
        assert (len(list(news)), site.paths) == (count, [])
    with workspace.writing():
        order_takedown(workspace, Marks.naming(urls=[f"{site.url}/1.jpg"]))
    run_import(workspace, path)
    assert (contents(workspace), site.paths) == ([(("图1",), [TWO])], ["/2.jpg"])


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("t.txt", "\ufeff{0}\r\n\r\n", []),
        ("t.csv", "url\n{0}", []),
        ("t.tsv", "url\tcaption\n{0}\t甲", []),
        ("t.csv", "URL,TEXT\n{0}?x=1,甲\n{0}/a.jpg,甲\n{0}/b.JPG?x,甲", []),
        ("t.csv", "image_url,title\n{0},甲", []),
        ("t.csv", "link,text\n{0},甲", ["image=link"]),
        ("t.jsonl", '{{"url": "{0}", "caption": "甲"}}', []),
    ],
)
def test_a_list_of_urls_gives_images(workspace, site, tmp_path, name, text, columns):
    site.pages |= dict.fromkeys(("/get", "/get/a.jpg", "/get/b.JPG"), ONE)
    path = write(tmp_path / name, text.format(f"{site.url}/get"))
    assert_reasons(run_import(workspace, path, *columns))
    assert [images for _, images in contents(workspace)] == [[ONE]]


@pytest.mark.parametrize(
    ("header", "columns"), [("url,text", []), ("url,title", []), ("url,caption", ["image="])]
)
def test_the_url_of_a_post_is_not_downloaded(workspace, site, tmp_path, header, columns):
    run_import(workspace, write(tmp_path / "t.csv", f"{header}\n{site.url}/p,甲"), *columns)
    assert ([post.url for post in stored_posts(workspace)], site.paths) == ([f"{site.url}/p"], [])


@pytest.mark.parametrize(
    ("address", "is_public"),
    [
        *((a, False) for a in ("127.0.0.1", "10.1.2.3", "169.254.7.7", "100.64.0.1", "0.0.0.0")),
        *((a, False) for a in ("::1", "fe80::1", "fd00::1", "::ffff:10.1.2.3", "64:ff9b::a01:203")),
        *((a, True) for a in ("202.112.0.1", "2400::1", "::ffff:202.112.0.1")),
    ],
)
def test_addresses_are_told_apart_without_being_asked(address, is_public):
    assert is_public_address(address) == is_public


def test_a_public_host_cannot_lead_to_a_private_one(
    workspace, site, public, table, names, tmp_path
):
    names |= {"inner.test": [PRIVATE], "turns.test": [PUBLIC, PRIVATE]}
    (tmp_path / "secret.jpg").write_bytes(ONE)
    cases = {
        f"{site.url}/1.jpg": "is a private host",
        f"http://inner.test:{site.port}/1.jpg": "is a private host",
        (tmp_path / "secret.jpg").as_uri(): "not a valid http(s) URL",
    }
    for location, cause in cases.items():
        public.pages["/go"] = redirect(location)
        assert cause in run_import(workspace, table(f"{public.url}/go")).error
    public.pages["/go"] = redirect(f"http://turns.test:{site.port}/1.jpg")
    report = run_import(workspace, table(f"http://turns.test:{public.port}/go"))
    assert "now has a private address" in report.error
    assert site.paths == []
    assert public.requests[-1][2]["Host"] == f"turns.test:{public.port}"
    site.pages["/go"] = redirect(f"http://inner.test:{site.port}/1.jpg")
    assert_reasons(run_import(workspace, table(f"{site.url}/go")))


def test_a_table_from_a_url_reaches_no_file_and_no_other_private_host(
    workspace, site, public, tmp_path
):
    (secret := tmp_path / "secret.jpg").write_bytes(picture(3))
    other = f"http://localhost:{site.port}/1.jpg"
    cells = ["img\\%E4%B8%80.jpg", "img/一.jpg", f"{public.url}/2.jpg"]
    cells += [str(secret), secret.as_uri(), "C:\\a.jpg", other, "go"]
    site.pages |= {"/d/t.csv": "\n".join(["image", *cells]).encode(), "/d/go": redirect(other)}
    site.pages["/d/img/%E4%B8%80.jpg"] = ONE
    public.pages["/2.jpg"] = TWO
    report = run_import(workspace, f"{site.url}/d/t.csv")
    reasons = sorted(record.reason for record in report.set_aside)
    causes = ["HTTP 404", "only http(s)", "only http(s)", "private host", "private host"]
    for number, (cause, reason) in enumerate(zip(causes, reasons, strict=True), 5):
        assert reason.startswith(f"{site.url}/d/t.csv row {number}:") and cause in reason
    assert contents(workspace) == sorted([((), [ONE]), ((), [TWO])])
    public.pages["/t.csv"] = f"image\n{site.url}/1.jpg".encode()
    assert "private host" in run_import(workspace, f"{public.url}/t.csv").error
    assert "/1.jpg" not in site.paths


def test_a_public_tables_own_host_may_not_turn_private(workspace, site, public, names):
    names["turns.test"] = [PUBLIC, PRIVATE]
    public.pages["/t.csv"] = f"image\nhttp://turns.test:{site.port}/1.jpg".encode()
    report = run_import(workspace, f"http://turns.test:{public.port}/t.csv")
    assert "now has a private address" in report.error
    assert site.paths == []


def test_no_malformed_url_or_redirect_stops_an_import(workspace, site, table):
    odd = ["http://", "http://[", "http://a:99999/", "http://xn--/", "http://a..b/", "http://a b/"]
    odd += [
        "http://\x01/",
        "http://%zz/",
        "http://u:p@/",
        "http://1.2.3.999/",
        "http://" + "a" * 70_000,
    ]
    site.pages |= {f"/{n}": redirect(url[:999]) for n, url in enumerate(odd)}
    site.pages["/gzip"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(ONE)[:-20])
    site.pages["/when"] = (503, {"Retry-After": "Mon, 99 Jan 99999 00:00:00 GMT"}, b"")
    site.pages["/nowhere"] = (302, {}, b"")
    urls = [*odd, "http://图 片.test/", *(site.url + path for path in site.pages)]
    report = run_import(workspace, table(*urls))
    assert (report.posts, len(report.set_aside)) == (2, len(urls) - 2)


@pytest.mark.parametrize(
    ("make", "name", "expected"),
    [
        (hub_parquet, "validation-00000-of-00001.parquet", PAIRS),
        (img2dataset, "00001.tar", [(("甲二",), [ONE])]),
        (chinese_clip, "valid_texts.jsonl", PAIRS),
    ],
)
def test_a_shard_may_be_a_url(workspace, site, tmp_path, make, name, expected):
    make(tmp_path)
    site.pages |= {f"/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}
    assert_reasons(run_import(workspace, f"{site.url}/{name}?token=hunter2"))
    assert contents(workspace) == expected
    assert files_holding(workspace, "hunter2", "tuwen-scratch") == []
    assert run_import(workspace, f"{site.url}/{name}?token=hunter2").changed == 0


def test_a_url_that_gives_no_table_is_explained(workspace, site):
    site.pages["/page.csv"] = "<!DOCTYPE html><title>text</title>"
    assert "gives a web page" in run_import(workspace, f"{site.url}/page.csv").error
    assert "none.csv: HTTP 404" in run_import(workspace, f"{site.url}/none.csv").error
    assert set(IMPORTED_URLS) == {*tables.READERS, ".txt", ".tar"}


def test_the_proxy_is_used_but_not_for_loopback(workspace, site, public, table, monkeypatch):
    monkeypatch.setenv("http_proxy", public.url.replace("//", "//me:hunter2@"))
    public.pages["http://far.test/2.jpg"] = TWO
    assert_reasons(run_import(workspace, table(f"{site.url}/1.jpg", "http://far.test/2.jpg")))
    assert (site.paths, public.paths) == (["/1.jpg"], ["http://far.test/2.jpg"])
    sent = public.requests[0][2]
    login = f"Basic {base64.b64encode(b'me:hunter2').decode()}"
    assert (sent["Proxy-Authorization"], sent["Authorization"]) == (login, None)
    monkeypatch.setenv("http_proxy", public.url.replace("http", "socks5"))
    assert "the proxy cannot be used" in run_import(workspace, table("http://far.test/3")).error


def test_certificates_are_verified_against_the_name(workspace, table, names, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    names["other.test"] = [PRIVATE]
    with Site(tls=tls) as site:
        site.pages["/1.jpg"] = ONE
        path = table(f"{site.url}/1.jpg", f"https://other.test:{site.port}/1.jpg")
        assert "SSL_CERT_FILE" in run_import(workspace, path).error
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert_reasons(run_import(workspace, path), "row 3")
        with workspace.writing() as writer:
            source = Source(name="trusting", path=path, verify_tls=False)
            assert_reasons(import_sources(writer, [source]).reports[0])


@pytest.mark.parametrize("layout", ["webdataset", "files", "parquet"])
def test_what_img2dataset_could_not_get_is_set_aside(workspace, tmp_path, layout):
    out = tmp_path / "out"
    (out / "00000").mkdir(parents=True)
    listing = {
        "caption": ["甲", "乙"],
        "url": ["http://s/1", "http://me:hunter2@s/2"],
        "key": ["0", "1"],
        "status": ["success", "failed_to_download"],
        "error_message": [None, "HTTP Error 404"],
    }
    members = {"0.jpg": ONE, "0.txt": "甲".encode(), "0.json": b'{"url": "http://s/1"}'}
    if layout == "webdataset":
        write_tar(out / "00000.tar", members)
    elif layout == "parquet":
        listing["jpg"] = [ONE, None]
    for name, data in members.items() if layout == "files" else ():
        (out / "00000" / name).write_bytes(data)
    pq.write_table(pa.table(listing), out / "00000.parquet")
    assert_reasons(run_import(workspace, out), "could not get http://s/2: HTTP Error 404")
    assert contents(workspace) == [(("甲",), [ONE])]
    assert [(p.url, p.media[0].url) for p in stored_posts(workspace)] == [(None, "http://s/1")]
