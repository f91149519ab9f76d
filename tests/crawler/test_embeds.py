import io

import pytest
from PIL import Image

from corpus.batches import Pack
from corpus.digests import sha256
from corpus.marks import Marks
from corpus.media import decode
from crawler.limits import MAX_PDF_PICTURES
from crawler.parsing import parse_page
from tests.crawler.test_crawl import by_path, run_crawl
from tests.parts import Site, article, encode, picture, stored_posts

DOT = "data:image/gif;base64,R0lGODlhAQABAAAAACw="


def pdf(pages, size=(595, 842)):
    """Each page has a line of text and a red square."""
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for number in range(1, pages + 1):
        ink = f"BT /F 24 Tf 72 700 Td (Notice {number}) Tj ET 1 0 0 rg 200 320 200 200 re f"
        objects.append(f"<</Length {len(ink)}>>stream\n{ink}\nendstream")
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {size[0]} {size[1]}]"
            f"/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects)} 0 R>>"
        )
    kids = " ".join(f"{5 + 2 * n} 0 R" for n in range(pages))
    objects[1] = f"<</Type/Pages/Count {pages}/Kids[{kids}]>>"
    body = "".join(f"{n} 0 obj {text} endobj\n" for n, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer <</Root 1 0 R>>\n%%EOF".encode()


@pytest.mark.parametrize(
    ("markup", "names"),
    [
        (f'<img src="{DOT}" data-src="a.jpg">', ["a.jpg"]),
        ('<img src="a.jpg" orisrc="big.jpg">', ["big.jpg", "a.jpg"]),
        ('<img src="a.jpg" original-src="big.jpg">', ["big.jpg", "a.jpg"]),
        ('<a href="big.JPG?v=1"><img src="a.jpg"></a>', ["big.JPG?v=1", "a.jpg"]),
        ('<img src="a.jpg" srcset="w,1.jpg 1200w,b.jpg 300w, c.jpg 800w">', ["w,1.jpg", "a.jpg"]),
        (f'<img src="{DOT}" data-srcset="a.jpg, b.jpg 2x">', ["b.jpg"]),
        ('<img src="a.jpg" srcset="loading.gif">', ["a.jpg"]),
        ('<noscript>请启用脚本<img src="a.jpg"></noscript>', ["a.jpg"]),
        ('<picture><source srcset="b.webp 900w"><img src="a.jpg"></picture>', ["b.webp", "a.jpg"]),
        ('<picture><source srcset="a.webp"><img></picture>', ["a.webp"]),
    ],
)
def test_a_pictures_full_size_comes_first_and_placeholders_not_at_all(markup, names):
    (block,) = parse_page("http://s/", markup).blocks
    assert block.picture == tuple(f"http://s/{name}" for name in names)


@pytest.mark.parametrize(
    "markup",
    [
        '<div class="wp_pdf_player" pdfsrc="/a.pdf"></div>',
        '<embed src="a.pdf#toolbar=0">',
        '<object data="/a.pdf"></object>',
        '<iframe src="/pdfjs/viewer.html?file=%2Fa.pdf"></iframe>',
        """<p><script>var pages = []; showVsbpdfIframe("/a.pdf", "100%");</script></p>""",
    ],
)
def test_an_embedded_pdf_is_found(markup):
    assert [block.pdf for block in parse_page("http://s/", markup).blocks] == ["http://s/a.pdf"]


def test_a_post_has_each_picture_once_at_the_largest_size_there_is(workspace, site):
    large = picture(3, (640, 480))
    small = encode(Image.open(io.BytesIO(large)).resize((320, 240)), "JPEG", quality=90)
    images = '<img src="/1.jpg" orisrc="/1-full.jpg"><img src="/2.jpg" orisrc="/gone.jpg">'
    site.pages |= {
        "/": article("通知", images, "/small.jpg", "/large.jpg"),
        "/1-full.jpg": picture(1, (800, 800)),
        "/2.jpg": picture(2),
        "/small.jpg": small,
        "/large.jpg": large,
    }
    assert run_crawl(workspace, site.url).reports[0].set_aside == ()
    wanted = [site.pages[path] for path in ("/1-full.jpg", "/2.jpg", "/large.jpg")]
    assert [media.sha256 for media in stored_posts(workspace)[0].media] == list(map(sha256, wanted))
    assert "/1.jpg" not in site.paths
    assert run_crawl(workspace, site.url).tally.made == 0


def test_a_private_image_host_serves_once_it_is_named(workspace, site):
    with Site() as host:
        host.pages["/a.jpg"] = picture(1)
        site.pages["/"] = article("通知", "正文。", f"{host.url}/a.jpg")
        assert (
            "sources.image_hosts" in run_crawl(workspace, site.url).reports[0].set_aside[0].reason
        )
        run_crawl(workspace, site.url, image_hosts=[f"127.0.0.1:{host.port}"])
    assert len(stored_posts(workspace)[0].media) == 1


def test_a_post_that_is_only_a_pdf_gets_its_text_and_its_pages(workspace, site):
    files = {"short": pdf(2), "long": pdf(MAX_PDF_PICTURES + 1), "broken": b"%PDF-1.4 no more"}
    for name, data in files.items():
        site.pages[f"/{name}"] = article(name, f'<span pdfsrc="/{name}.pdf"></span>')
        site.pages[f"/{name}.pdf"] = data
    site.list_on_home(*(f"/{name}" for name in files))
    (report,) = run_crawl(workspace, site.url).reports
    posts = by_path(workspace)
    assert posts["/short"].texts == ("Notice 1\nNotice 2",)
    assert [len(posts[f"/{name}"].media) for name in files] == [2, MAX_PDF_PICTURES, 0]
    assert posts["/long"].texts[0].endswith(f"Notice {MAX_PDF_PICTURES + 1}")
    long, broken = (record.reason for record in report.set_aside)
    assert (f"first {MAX_PDF_PICTURES} are kept" in long, "damaged" in broken) == (True, True)
    batch = workspace.batches[workspace.snapshot().batches[0]]
    (page,) = map(decode, Pack(batch).read([posts["/short"].media[0].sha256]).values())
    assert page.getpixel((page.width // 2, page.height // 2)) == pytest.approx((255, 0, 0), abs=3)

    site.pages["/short.pdf"] = (404, {}, b"")
    assert run_crawl(workspace, site.url).tally.made == 0
    assert Marks.naming(urls=[f"{site.url}/short.pdf"]).censor(posts["/short"]) is None
