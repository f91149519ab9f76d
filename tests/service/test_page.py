"""The search page, in headless Chromium."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from corpus.digests import sha256
from corpus.settings import load_settings
from corpus.workspace import Workspace
from tests.clips import make_tiny_whisper
from tests.parts import run_steps, write_table
from tests.pipelines import test_transition_steps as tiles
from tests.pipelines.test_clip_steps import sounds
from tests.service.parts import FILES, KEYS, MARKUP, SECRET, serving
from tuwen.service.access import Token

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
GIVE_FILE = """([type, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], `${type}.png`));
  const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
  document.body.dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, options));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser, server):
    """No test may raise a script error, break the page's policy, or call another host."""
    faults = []

    def note_error(line):
        if line.type == "error" and not line.text.startswith("Failed to load"):
            faults.append(line.text)

    with browser.new_context(base_url=server.url, locale="en-GB") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", note_error)
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
    assert faults == []


def cards(page):
    return page.locator("#hits a.open")


def expect_loaded(image):
    expect(image).not_to_have_js_property("naturalWidth", 0)


def test_a_typed_query_is_marked_in_the_post_and_boxed_on_the_image(page):
    page.goto("/")
    expect(page.locator("#notice")).to_contain_text("35 images")
    page.keyboard.type("quantum 量子计算\n")
    expect(cards(page).first.locator("mark")).to_have_text(["ＱＵＡＮＴＵＭ", "QUANTUM"])
    expect_loaded(cards(page).first.locator("img"))
    cards(page).first.click()

    details = page.get_by_role("dialog")
    expect(details.locator(".postText mark")).to_have_text("量子計算")
    expect(details.locator(".facts")).to_contain_text("600 × 300")
    expect(details.locator("figure img")).to_have_attribute("src", re.compile("/preview$"))
    box, image = (details.locator(name).bounding_box() for name in (".box", "figure img"))
    centre = [(box[a] + box[b] / 2 - image[a]) / image[b] for a, b in (("x", "width"), ("y", "height"))]  # fmt: skip
    assert centre == pytest.approx([0.71, 0.25], abs=0.05)
    shares = [int(text[:-1]) for text in details.locator(".legend b").all_inner_texts()]
    assert sum(shares) == pytest.approx(100, abs=1)
    expect(details.get_by_role("link", name="Source")).to_have_attribute("href", "http://s/poster")
    with page.expect_download() as download:
        details.get_by_role("link", name="Original").click()
    assert Path(download.value.path()).read_bytes() == FILES["poster"]

    page.reload()
    expect(details.locator(".box")).to_be_visible()
    details.get_by_role("link", name="More like this").click()
    expect(page).to_have_url(f"/?like={KEYS['poster']}")
    expect(details).to_be_hidden()
    expect(page.locator("#summary")).to_contain_text("30 results")
    expect(cards(page).first).to_be_focused()
    page.evaluate(  # a letter on each line makes the writing long
        "document.styleSheets[0].insertRule('.writingInImage { width: 1rem }')"
    )
    page.go_back()
    expect(details.locator(".box")).to_be_visible()
    expect(details.locator(".writingInImage mark")).to_be_in_viewport()


def test_filters_and_sorting_go_into_the_address_and_come_back_from_it(page):
    page.goto("/?q=picture3")
    expect(cards(page)).to_have_count(30)
    page.get_by_role("button", name="Show more").click()
    expect(cards(page).nth(30)).to_be_focused()
    expect(page.locator("#more")).to_be_hidden()
    scrolled = page.evaluate("scrollY")
    page.locator("#hits .like").nth(30).dispatch_event("click")
    expect(cards(page)).to_have_count(30)
    page.go_back()
    expect(cards(page).nth(30)).to_be_in_viewport()
    assert page.evaluate("scrollY") == scrolled > 0
    page.get_by_label("From").fill("2026-01-26")
    page.get_by_label("Author").fill("作者1")
    page.get_by_label("Author").press("Enter")
    page.get_by_label("Sort").select_option("date")
    days = [re.compile(f"^2026-01-{day} · 作者1") for day in (30, 28, 26)]
    expect(cards(page).locator(".origin")).to_have_text(days)
    page.goto(page.url)
    expect(cards(page).locator(".origin")).to_have_text(days)
    expect(page.get_by_label("Author")).to_have_value("作者1")

    page.get_by_label("Source").select_option("talks")
    page.get_by_role("button", name="Clear the filters").click()
    expect(cards(page)).to_have_count(30)


def test_an_image_can_be_chosen_dropped_or_pasted(page):
    page.goto("/")
    first = cards(page).first
    page.set_input_files("#file", {"name": "a.png", "mimeType": "image/png", "buffer": FILES["poster"]})  # fmt: skip
    expect(first).to_contain_text("講座")
    expect(page.get_by_label("Posts")).to_be_checked()
    for way, data in (("drop", b"no image"), ("paste", FILES["poster"])):
        page.evaluate(GIVE_FILE, [way, list(data)])
        expect(page.locator("#example")).to_contain_text(f"{way}.png")
        expect(first if way == "paste" else page.get_by_role("alert")).to_contain_text(re.compile("講座|cannot be read as an image"))  # fmt: skip
    with page.expect_response(re.compile("search/image.*find=images")) as again:
        page.get_by_role("radio", name="Images").check()
    assert again.value.json()["hits"][0]["sha256"] == KEYS["poster"]
    page.set_input_files("#file", {"name": "b.png", "mimeType": "image/png", "buffer": bytes(2 << 20)})  # fmt: skip
    expect(page.get_by_role("alert")).to_contain_text("too large")


def test_the_keyboard_is_enough(page):
    page.goto("/?q=picture3")
    expect(cards(page)).to_have_count(30)
    for key, place in (("ArrowDown", 0), ("ArrowRight", 1), ("ArrowDown", 6)):
        page.keyboard.press(key)
        expect(cards(page).nth(place)).to_be_focused()
    for key in ("Enter", "ArrowRight"):
        page.keyboard.press(key)
    expect(page).to_have_url(cards(page).nth(7).get_attribute("href"))
    page.keyboard.press("Escape")
    expect(cards(page).nth(7)).to_be_focused()
    expect(page).to_have_url("/?q=picture3")
    page.keyboard.type("/quantum\n")
    expect(page).to_have_url("/?q=quantum")
    page.locator("#query").clear()
    page.keyboard.press("Enter")
    expect(page).to_have_url("/")


def test_crawled_markup_stays_text_and_only_web_addresses_are_links(page):
    page.goto("/?q=markup onerror")
    cards(page).first.click()
    expect(page.locator("#title")).to_have_text(MARKUP)
    expect(page.locator(".facts")).to_contain_text("image/gif")
    expect(page.locator(".postText")).to_have_text(f"markup {MARKUP}")
    assert page.locator("img[src=x], #title b, a[href^=javascript]").count() == 0
    assert page.title() == "markup onerror – 图文 tuwen"


def test_a_video_plays_and_stops_with_its_dialog(page):
    page.goto("/?q=film")
    page.get_by_label("Videos").check()
    expect(cards(page)).to_have_count(1)
    cards(page).first.click()
    expect(page.locator(".facts")).to_contain_text("64 × 48")
    page.locator("video").evaluate("video => video.play()")
    expect(page.locator("video")).to_have_js_property("ended", True)
    page.get_by_role("button", name="Close").click()
    expect(page.locator("video")).to_have_count(0)


def test_a_sound_plays(page, tiny_flags, tmp_path):
    training = ["min_posts=10", "batch_size=6", "hidden_size=32", "learning_rate=0.02", "epochs=10"]
    whisper = f"media.audio_encoder={make_tiny_whisper(tmp_path / 'whisper')}"
    settings = load_settings(flags=[*tiny_flags, whisper, *(f"train.{flag}" for flag in training)])
    workspace = Workspace(str(tmp_path / "workspace"))
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", sounds(tmp_path, 12))])
    with serving(workspace, settings) as server:
        page.goto(f"{server.url}/?q=绿")
        page.get_by_label("Audio").check()
        expect(page.locator("#hits")).to_have_attribute("aria-busy", "false")
        cards(page).first.click()
        expect(page.locator(".facts")).to_contain_text("audio/wav")
        page.locator("audio").evaluate("audio => audio.play()")
        expect(page.locator("audio")).to_have_js_property("ended", True)


def test_an_upload_may_be_of_the_second_image_modality(page, tiny_flags, tmp_path):
    workspace = Workspace(str(tmp_path / "workspace"))
    settings, data = tiles.example("transition.toml", tiny_flags), tiles.second(1, 2)
    run_steps(workspace, settings, [tiles.table(tmp_path)])
    with serving(workspace, settings) as server:
        page.goto(f"{server.url}/?find=image_b")
        expect(page.get_by_label("Source")).to_be_visible()
        expect(page.get_by_label("It belongs with")).to_be_hidden()
        page.set_input_files("#file", {"name": "b.png", "mimeType": "image/png", "buffer": data})
        page.get_by_label("It belongs with").select_option("image_b")
        expect(page).to_have_url(re.compile("as=image_b"))
        expect(page.locator("#hits")).to_have_attribute("aria-busy", "false")
        expect(cards(page).first.locator("img")).to_have_attribute("src", re.compile(sha256(data)))


def test_it_fits_a_phone_in_both_languages(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto("/?q=tall&lang=zh")
    for filters, other in (("筛选", "English"), ("Filters", "中文")):
        expect(page.get_by_role("button", name=filters)).to_be_visible()
        page.locator("#unfold").evaluate("button => button.ariaExpanded = 'false'")
        page.get_by_role("button", name=filters).click()
        expect(page.locator("[name=until]")).to_be_visible()
        expect(cards(page)).to_have_count(30)
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        page.get_by_role("button", name=other).click()
    page.reload()
    cards(page).first.click()
    expect(page.get_by_role("dialog")).to_contain_text("100 × 1600")
    expect(page.get_by_role("button", name="关闭")).to_be_in_viewport()
    assert page.locator("figure").bounding_box()["width"] <= 320


def test_the_page_asks_for_the_token_and_says_when_the_server_is_gone(page, built):
    with serving(built.workspace, built.settings, Token(SECRET)) as guarded:
        page.goto(f"{guarded.url}/?q=quantum")
        page.get_by_label("Token").fill("密码 wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the token.")
        page.get_by_label("Token").fill(SECRET)
        page.keyboard.press("Enter")
        expect_loaded(cards(page).first.locator("img"))
        kept = page.evaluate("[location.href, document.cookie, localStorage.length]")
        assert kept == [f"{guarded.url}/?q=quantum", "", 0]
    page.locator("#query").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
