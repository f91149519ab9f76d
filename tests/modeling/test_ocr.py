import json
import random
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from corpus import media
from corpus.settings import OcrSettings
from modeling import ocr, outlines, tiles
from modeling.weights import find_ocr_weights
from tests.parts import encode


def blinkered(tile):
    """A detector that marks what is dark, but sees nothing near the ends of its tile."""
    assert tile.width * tile.height <= ocr.MAX_DETECTION_PIXELS
    assert tile.width % tiles.STRIDE == tile.height % tiles.STRIDE == 0
    found = 255 - np.array(tile.convert("L"))
    along = found if tile.height > tile.width else found.T
    along[:80] = along[-80:] = 0
    return found


@pytest.mark.parametrize("seed", range(24))
def test_every_line_is_outlined_once_wherever_the_cuts_fall(seed, monkeypatch):
    monkeypatch.setattr(outlines, "GROWTH", 0)  # the bars are whole lines, not their cores
    chance = random.Random(seed)
    breadth = chance.choice([100, 750, 1080, 1600])
    length = chance.randrange(4100, 45_000 if breadth == 100 else 12_000)
    image, bars = Image.new("L", (breadth, length), "white"), []
    for left, right in [(20, breadth // 2 - 10), (breadth // 2 + 10, breadth - 20)]:
        top = chance.randrange(130, 300)
        while (bottom := top + chance.choice([12, 12, 30, 30, 90, 600, 3500])) < length - 130:
            bars.append((left, top, right, bottom))
            image.paste(0, bars[-1])
            top = bottom + chance.randrange(8, 200)
    if seed % 2:
        image, bars = (
            image.transpose(Image.Transpose.TRANSPOSE),
            [(t, x, b, r) for x, t, r, b in bars],
        )
    writing = tiles.map_writing(image, blinkered, ocr.MAX_DETECTION_PIXELS)
    centres = [corners.mean(axis=0) for corners in outlines.find_lines(writing, image.size)]
    assert len(centres) == len(bars)
    for bar in bars:
        assert np.abs(centres - np.reshape(bar, (2, 2)).mean(axis=0)).max(axis=1).min() < 3


def test_tiles_cover_the_length_and_overlap():
    chance = random.Random(0)
    for _ in range(500):
        length, longest = (
            tiles.STRIDE * chance.randrange(*limits) for limits in [(60, 5000), (60, 100)]
        )
        starts, ends = np.transpose(tiles.spans(length, longest))
        assert (starts[0], ends[-1]) == (0, length)
        assert (ends - starts <= longest).all()
        assert (ends[:-1] - starts[1:] >= tiles.OVERLAP).all()


def test_the_seam_passes_between_lines():
    """Each tile places a line a little differently, so a seam through one would tear it."""
    image = Image.new("L", (640, 5120), "white")
    for top in range(100, 5000, 330):
        image.paste(0, (50, top, 590, top + 250))
    shades = iter([255, 200])
    writing = tiles.map_writing(
        image,
        lambda tile: (np.asarray(tile) < 128).astype(np.uint8) * np.uint8(next(shades)),
        2_500_000,
    )
    per_line = [set(writing[top : top + 250, 300]) for top in range(100, 5000, 330)]
    assert {frozenset(found) for found in per_line} == {frozenset([255]), frozenset([200])}


@pytest.mark.parametrize(
    ("size", "is_long"),
    [
        ((4000, 3000), False),
        ((1170, 2532), False),
        ((1920, 300), False),
        ((750, 3300), False),
        ((750, 3400), True),
        ((4100, 100), True),
    ],
)
def test_only_long_images_that_would_be_shrunk_are_tiled(size, is_long):
    assert ocr.is_long(*size) == is_long


def test_lines_are_read_by_rows_and_a_headline_after_the_line_it_reaches_over():
    boxes = [
        (10, 14, 200, 44),
        (300, 8, 500, 38),
        (10, 100, 300, 130),
        (0, 90, 750, 590),
        (10, 600, 50, 3000),
        (100, 700, 400, 730),
    ]
    lines = [np.array([(x, t), (r, t), (r, b), (x, b)]) for x, t, r, b in boxes]
    assert np.array_equal(outlines.in_reading_order(lines[::-1]), lines)


@pytest.fixture(scope="module")
def reader(ocr_folder):
    return ocr.Reader(find_ocr_weights(OcrSettings(model_dir=ocr_folder)), threads=1)


def write(image, at, text, size):
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(size)
    pen.text(at, text, "black", font, anchor="lt")
    return text.replace(" ", ""), np.reshape(
        pen.textbbox(at, text, font, anchor="lt"), (2, 2)
    ).mean(axis=0)


def assert_reads(reader, image, written):
    lines = reader.read(image)
    assert [line.text.replace(" ", "") for line in lines] == [text for text, _ in written]
    for line, (_, centre) in zip(lines, written, strict=True):
        assert np.reshape(line.box, (2, 2)).mean(axis=0) * image.size == pytest.approx(
            centre, abs=30
        )


def test_a_tall_poster_is_read_line_for_line(reader):
    poster, chance = Image.new("RGB", (750, 9000), "white"), random.Random(0)
    written, top = [], 30
    while top < 8700:
        text, size = chance.choice(
            [("Register today", 28), (f"Speaker number {top}", 16), ("2468", 260)]
        )
        written.append(write(poster, (40, top), text, size))
        top += size + chance.randrange(30, 120)
    assert_reads(reader, poster, written)


def test_a_line_through_several_tiles_is_read_as_one(reader):
    banner = Image.new("RGB", (8000, 320), "white")
    sentence = " ".join(f"Session {number} starts at ten" for number in range(20, 38))
    written = [write(banner, (60, 120), sentence, 36)]
    assert written[0][1][0] > 3200
    assert_reads(reader, banner, written)
    sideways = banner.transpose(Image.Transpose.ROTATE_270)
    assert [line.text.replace(" ", "") for line in reader.read(sideways)] == [written[0][0]]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak as Linux reports it")
def test_the_largest_image_is_read_within_a_workers_memory(ocr_folder):
    image = Image.new("P", (12_000, media.MAX_PIXELS // 12_000))
    image.putpalette([255, 0, 0, 0, 0, 0])
    write(image, (1000, 4000), "Annual meeting", 400)
    script = """if True:
        import json, pathlib, re, sys
        from corpus import media, settings
        from modeling import ocr, weights
        reader = ocr.Reader(weights.find_ocr_weights(settings.OcrSettings(model_dir=sys.argv[1])), 1)
        lines = reader.read(media.decode(sys.stdin.buffer.read()))
        peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
        print(json.dumps([[line.text for line in lines], int(peak) >> 10]))"""
    data = encode(image, transparency=0, compress_level=1)
    texts, megabytes = json.loads(
        subprocess.check_output([sys.executable, "-c", script, ocr_folder], input=data)
    )
    assert texts == ["Annual meeting"]
    assert megabytes < 2500


def test_a_page_of_over_a_thousand_cells_is_read_whole(reader, monkeypatch):
    cells = np.zeros((1024, 1024), np.float32)
    cells.reshape(64, 16, 32, 32)[:, 4:12, :, 6:26] = 1
    monkeypatch.setattr(reader, "_detect", lambda _: cells)
    monkeypatch.setattr(reader, "_text", lambda _: "名")
    assert len(reader.read(Image.new("RGB", (1024, 1024), "white"))) == 64 * 32
