"""A small workspace with every kind of thing in it, and a real server on loopback."""

import threading
from contextlib import contextmanager
from datetime import date
from types import SimpleNamespace

import httpx
from PIL import Image, ImageDraw, ImageFont

from corpus.digests import sha256
from corpus.records import Media, Post
from corpus.rewriting import write_batches
from tests.clips import plain, video
from tests.operations.test_held_images import student_list
from tests.parts import encode, picture, run_steps
from tuwen.service.context import Limits, Service
from tuwen.service.live import LiveIndex
from tuwen.service.server import listen, make_server, url_of

SECRET = "made-up-token-for-tests"
LIMITS = Limits(searches=2, waiting=64, upload_bytes=1 << 20, upload_pixels=1_000_000)
MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>"


def poster():
    """`QUANTUM` is in its top right quarter."""
    image = Image.new("RGB", (600, 300), "white")
    ImageDraw.Draw(image).text((30, 40), "LECTURE QUANTUM", "black", ImageFont.load_default(56))
    return encode(image)


def sideways_photo():
    exif = Image.Exif()
    exif[274] = 6
    return picture(50, (300, 200), exif=exif)


FILES = {
    "poster": poster(),
    "held": student_list(),
    "sideways": sideways_photo(),
    "tall": picture(51, (100, 1600), "TIFF", compression="tiff_lzw"),
    "markup": picture(52, format="GIF") + b"<script>document.title='ran'</script>",
    "film": video(
        [plain(c, (48, 64)) for c in [(255, 0, 0)] * 2 + [(0, 0, 255)] * 6], "webm", "libvpx"
    ),
    **{number: picture(number) for number in range(34)},
}
KEYS = {name: sha256(data) for name, data in FILES.items()}


def post_with(name, kind="image", **fields):
    media = (Media(KEYS[name], f"http://s/{name}.file", kind),)
    given = {
        "source": "news",
        "url": f"http://s/{name}",
        "texts": (f"图片 {name}",),
        "media": media,
    }
    return Post(**given | fields)


def add_posts(workspace, posts, removed=()):
    stored = {KEYS[name]: data for name, data in FILES.items()}
    with workspace.writing() as writer:
        names = write_batches(workspace.batches, ((post, stored) for post in posts), removed)
        writer.publish(batches=(*writer.snapshot.batches, *names))


def build(workspace, settings):
    numbered = [
        post_with(
            n, texts=(f"图片 picture{n}",), published=date(2026, 1, n + 1), author=f"作者{n % 2}"
        )
        for n in range(31)
    ]
    lecture = "😀" + "序" * 300 + "量子計算"
    others = [
        post_with("poster", title="😀 ＱＵＡＮＴＵＭ 講座", texts=(lecture,), source="talks"),
        post_with("markup", title=MARKUP, texts=(f"markup {MARKUP}",), author=MARKUP, source=MARKUP, url="javascript:document.title='ran'"),
        *map(post_with, ["held", "sideways", "tall"]),
        post_with("film", "video"),
        Post("news", "http://s/words", title="只有文字的通知"),
    ]  # fmt: skip
    add_posts(workspace, [*numbered, *others])
    run_steps(workspace, settings)


@contextmanager
def serving(workspace, settings, token=None, limits=LIMITS):
    """It looks for changes only when a test calls `live.refresh`."""
    log = []
    service = Service(LiveIndex(workspace, settings, log.append), limits)
    server = make_server(service, token, log.append)
    with listen("127.0.0.1", 0) as listener:
        url = url_of(listener)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                yield SimpleNamespace(
                    url=url, http=client, live=service.live, service=service, log=log
                )
        finally:
            server.should_exit = True
            thread.join()
