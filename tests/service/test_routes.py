import io
import os
import re
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import tuwen
from corpus.digests import sha256
from corpus.media import measure
from corpus.workspace import Workspace
from retrieval.request import Request
from retrieval.search import Searcher
from tests.parts import encode, picture, run_steps, wait_until
from tests.pipelines import test_transition_steps as tiles
from tests.service.parts import FILES, KEYS, LIMITS, post_with, serving
from tuwen.service import downloads, media_routes

DOCS = Path(__file__).parents[2] / "docs"


def hits_of(response):
    assert response.status_code == 200, response.text
    return response.json()["hits"]


def media(server, name, form="", **options):
    return server.http.get(f"/api/media/{KEYS[name]}{form}", **options)


def opened(response):
    assert response.headers["content-type"] == "image/jpeg"
    return Image.open(io.BytesIO(response.content))


def test_a_search_gives_the_commands_hits_with_the_matched_words(server, built):
    asked = {"find": "posts", "k": 4, "since": "2026-01-05", "author": "作者1", "sort": "date"}
    hits = hits_of(server.http.get("/api/search", params={"q": "picture7", **asked}))
    expected = next(
        Searcher(built.workspace, built.settings).by_texts(["picture7"], Request(**asked))
    )
    matches = {hit["sha256"]: hit.pop("matches") for hit in hits}
    assert hits == [hit.model_dump(mode="json") for hit in expected]
    assert len(hits) == 4
    assert matches[KEYS[7]] == {"title": [], "excerpt": [[3, 11]], "ocr": []}


def test_a_whole_post_fits_in_the_query(server):
    (hit,) = hits_of(server.http.get("/api/search", params={"q": "量子計算" * 1500, "k": 1}))
    assert hit["sha256"] == KEYS["poster"]


def test_an_excerpt_can_be_the_part_of_the_post_that_matches(server):
    start, match = (
        hits_of(server.http.get(f"/api/search?q=量子计算&k=1&excerpt={part}"))[0]
        for part in ("start", "match")
    )
    assert (start["excerpt"][0], start["matches"]["excerpt"]) == ("😀", [])
    assert (match["excerpt"], match["matches"]["excerpt"]) == ("…序序序序序序量子計算", [[7, 11]])


def test_blank_fields_dates_in_any_spelling_and_upper_case_checksums_are_understood(server):
    asked = "q=a&k=&min_score=&site=&find=&since=2026年1月30日&until=9999-12-31&sort=date"
    hits = hits_of(server.http.get(f"/api/search?{asked}"))
    assert [hit["published"] for hit in hits] == ["2026-01-31", "2026-01-30"]
    assert server.http.get(f"/api/media/{KEYS[1].upper()}").json()["sha256"] == KEYS[1]


def test_a_note_goes_to_the_request_that_caused_it(server):
    found = server.http.get("/api/search?q=a&site=nowhere").json()
    assert found["hits"] == []
    assert "no post passes the filters" in found["notes"][0]
    assert server.http.get("/api/search?q=a").json()["notes"] == []


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("", "q: Field required"),
        ("q=%20", "empty"),
        ("q=a&k=1001", "k"),
        ("q=a&k=0", "k"),
        ("q=a&find=cats", "'images'"),
        ("q=a&sinse=2020-01-01", "sinse"),
        ("q=a&since=soon", "since"),
        ("q=a&until=2019", "such as 2024-01-31"),
        ("q=a&min_score=nan", "min_score"),
        ("q=%BA%CF%D3%B0", "UTF-8"),
        pytest.param("q=" + "a" * 20_001, "20000", id="long"),
    ],
)
def test_a_wrong_search_is_refused_with_its_cause(server, query, cause):
    response = server.http.get(f"/api/search?{query}")
    assert response.status_code == 400
    assert cause in response.json()["error"]


def test_an_upload_finds_its_post_by_its_picture_and_its_writing(server):
    copy = encode(Image.open(io.BytesIO(FILES["poster"])).resize((500, 250)), "JPEG")
    hits = hits_of(server.http.post("/api/search/image?k=100", content=copy))
    assert hits[0]["url"] == "http://s/poster"
    assert "http://s/words" in [hit["url"] for hit in hits]


def test_more_like_this_searches_by_an_image_of_the_index(server, built):
    hits = hits_of(server.http.get(f"/api/search/like/{KEYS[3]}"))
    expected = Searcher(built.workspace, built.settings).by_indexed(KEYS[3], Request())
    assert [hit["sha256"] for hit in hits] == [hit.sha256 for hit in expected]


def test_the_second_image_modality_is_searched_and_shown(tiny_flags, tmp_path):
    workspace, settings = (
        Workspace(str(tmp_path / "w")),
        tiles.example("transition.toml", tiny_flags),
    )
    run_steps(workspace, settings, [tiles.table(tmp_path)])
    with serving(workspace, settings) as server:
        assert "image_b" in server.http.get("/api/index").json()["finds"]
        path = "/api/search/image?is_image_b=true&find=image_b"
        best = hits_of(server.http.post(path, content=tiles.second(1, 2)))[0]
        assert (best["kind"], best["sha256"]) == ("image_b", sha256(tiles.second(1, 2)))
        forms = (f"/api/media/{best['sha256']}/{form}" for form in ("thumbnail", "preview"))
        assert {opened(server.http.get(form)).size for form in forms} == {
            measure(tiles.second(1, 2))
        }


def test_uploads_are_limited_in_bytes_and_pixels_and_must_be_images(server):
    def refusal(**body):
        response = server.http.post("/api/search/image", **body)
        return f"{response.status_code} {response.json()['error']}"

    assert refusal(content=iter([bytes(1 << 19)] * 3)) == "413 the image is over the limit of 1 MB"
    header_alone = encode(Image.new("1", (1001, 1000)))[:60]
    assert refusal(content=header_alone).startswith("413 the image is 1001 × 1000")
    assert refusal(content=b"<svg/>").startswith("415 not an image")
    assert refusal(content=b"").startswith("415 not an image")
    assert "not as a form" in refusal(files={"file": picture(1)})


def test_a_declared_length_is_refused_before_the_body_and_a_stalled_one_in_time(
    server, monkeypatch
):
    monkeypatch.setattr("tuwen.service.search_routes.UPLOAD_SECONDS", 0.05)
    for length, status in ((LIMITS.upload_bytes + 1, 413), (10, 408)):
        with socket.create_connection(("127.0.0.1", server.http.base_url.port), 60) as connection:
            head = f"POST /api/search/image HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}"
            connection.sendall(f"{head}\r\n\r\n".encode())
            assert connection.recv(12).decode() == f"HTTP/1.1 {status}"


def test_details_give_the_whole_post_and_box_the_words_on_the_image(server):
    words = {"q": "quantum 量子计算"}
    post = server.http.get(f"/api/posts/{post_with('poster').id}", params=words).json()
    assert (post["title"]["matches"], post["texts"][0]["matches"]) == ([[2, 9]], [[301, 305]])
    details = media(server, "poster", params=words).json()
    assert (details["width"], details["height"]) == (600, 300)
    assert (details["bytes"], details["media_type"]) == (len(FILES["poster"]), "image/png")
    (box,) = (box for line in details["lines"] for box in line["match_boxes"])
    assert box == pytest.approx((0.48, 0.15, 0.94, 0.35), abs=0.06)
    assert media(server, 1).json()["lines"] == []
    assert media(server, "film").json()["lines"] is None


def test_pictures_are_upright_jpegs_of_a_bounded_size(server, monkeypatch):
    details = media(server, "sideways").json()
    assert (details["width"], details["height"]) == (200, 300)
    assert opened(media(server, "sideways", "/thumbnail")).size == (200, 300)
    assert opened(media(server, "sideways", "/preview")).size == (200, 300)
    limits = {"THUMBNAIL_BYTES": 5000, "THUMBNAIL_PIXELS": 10_000, "PREVIEW_PIXELS": 40_000}
    for name, limit in limits.items():
        monkeypatch.setattr(media_routes, name, limit)
    assert opened(media(server, "tall", "/thumbnail")).size == (25, 400)
    assert opened(media(server, "tall", "/preview")).size == (50, 800)
    frame = opened(media(server, "film", "/thumbnail"))
    assert frame.getpixel((9, 9)) == pytest.approx((0, 0, 255), abs=20)
    assert media(server, "film", "/preview").status_code == 404


@pytest.mark.parametrize(
    ("name", "media_type", "suffix"),
    [("markup", "image/gif", "gif"), ("tall", "image/tiff", "tif"), ("film", "video/webm", "webm")],
)
def test_an_original_is_an_inert_download(server, monkeypatch, name, media_type, suffix):
    monkeypatch.setattr(downloads, "PIECE", len(FILES[name]) // 3)
    response = media(server, name, "/original")
    assert response.content == FILES[name]
    headers = response.headers
    assert (headers["content-type"], headers["x-content-type-options"]) == (media_type, "nosniff")
    assert headers["content-disposition"] == f'attachment; filename="{KEYS[name][:12]}.{suffix}"'
    assert re.match("default-src 'none';.* sandbox", headers["content-security-policy"])


@pytest.mark.parametrize(
    ("asked", "status", "part"),
    [
        ("0-0", 206, slice(1)),
        ("10-299", 206, slice(10, 300)),
        ("0-", 206, slice(None)),
        ("7-99999999", 206, slice(7, None)),
        ("-5", 206, slice(-5, None)),
        ("0-1,5-6", 200, slice(None)),
        ("99999999-", 416, None),
        ("-0", 416, None),
    ],
)
def test_a_player_can_seek(server, monkeypatch, asked, status, part):
    monkeypatch.setattr(downloads, "PIECE", 100)
    response = media(server, "film", "/original", headers={"Range": f"bytes={asked}"})
    assert response.status_code == status
    if part:
        assert response.content == FILES["film"][part]
    if status == 206:
        places = range(size := len(FILES["film"]))[part]
        assert response.headers["content-range"] == f"bytes {places[0]}-{places[-1]}/{size}"


def test_a_held_image_is_answered_as_one_that_never_was(server, built):
    for path in ("search/like/{}", "media/{}", "media/{}/thumbnail", "media/{}/preview", "media/{}/original"):  # fmt: skip
        held, unknown = (server.http.get("/api/" + path.format(KEYS[n])) for n in ("held", 33))
        assert (held.status_code, held.content) == (404, unknown.content)
    assert server.http.get(f"/api/posts/{post_with('held').id}").json()["media"] == []
    assert tuwen.Workspace(built.workspace.location).post(post_with("held").id).media == ()
    assert server.http.get("/api/posts/nothing").status_code == 404
    assert server.http.get("/api/media/format.json/original").status_code == 400


def test_searches_past_the_bound_wait_and_those_past_the_queue_are_refused(built, monkeypatch):
    running, may_finish, by_texts = [], threading.Event(), Searcher.by_texts

    def slowly(*arguments):
        running.append(arguments)
        may_finish.wait(60)
        return by_texts(*arguments)

    limits = LIMITS._replace(searches=2, waiting=3)
    with serving(built.workspace, built.settings, limits=limits) as server, ThreadPoolExecutor(5) as pool:  # fmt: skip
        monkeypatch.setattr(Searcher, "by_texts", slowly)
        admitted = [pool.submit(server.http.get, "/api/search?q=a") for _ in range(5)]
        wait_until(lambda: server.service.searches.admitted == 5 and len(running) >= 2)
        refused = server.http.get("/api/search?q=a")
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert media(server, 1, "/thumbnail").status_code == 200
        assert len(running) == 2
        may_finish.set()
        assert [answer.result().status_code for answer in admitted] == [200] * 5


def test_the_index_health_metrics_and_the_api_describe_themselves(server):
    index = server.http.get("/api/index").json()
    assert index["finds"][:3] == ["images", "posts", "videos"]
    assert {"news", "talks"} < set(index["sources"])
    assert server.http.get("/health").json() == {"status": "ok"}
    assert server.http.head("/health").status_code == server.http.head("/").status_code == 200

    def metrics():
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    thumbnails = ("tuwen_requests_total", "/api/media/{sha256}/thumbnail", "200")
    before = metrics()
    media(server, 1, "/thumbnail")
    assert metrics()[thumbnails] == before.get(thumbnails, 0) + 1
    assert before["tuwen_indexed", "images"] == 35

    paths = server.http.get("/openapi.json").json()["paths"]
    names = {parameter["name"] for parameter in paths["/api/search"]["get"]["parameters"]}
    assert names == {"q", "excerpt", *Request.model_fields}
    assert server.http.get("/docs").status_code == server.http.get("/redoc").status_code == 404


def test_the_examples_of_the_manual_work(server, tmp_path):
    lines = re.findall(r"^curl .*", (DOCS / "serving.md").read_text("utf-8"), re.MULTILINE)
    (tmp_path / "poster.jpg").write_bytes(picture(1))
    script = "\n".join(lines).replace("http://127.0.0.1:8642", server.url)
    variables = os.environ | {"SHA256": KEYS[1], "no_proxy": "*"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=variables, capture_output=True)
    assert (done.returncode, done.stdout.count(b'"hits":[{')) == (0, 4)
    assert (tmp_path / f"{KEYS[1][:12]}.jpg").read_bytes() == FILES[1]
