import random

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from corpus import copies, media
from corpus.copies import group_copies, signature, without_smaller_copies
from tests.parts import encode, picture


def photo(seed, size=(800, 600)):
    blots = np.random.default_rng(seed).integers(30, 226, (12, 16, 3), np.uint8)
    return Image.fromarray(blots).resize(size)


def certificate(name="Wang Xiaoming", date="2023-06-18", seal="#c03030"):
    image = Image.new("RGB", (1200, 850), "#fffdf5")
    pen = ImageDraw.Draw(image)
    pen.rectangle((20, 20, 1180, 830), outline="#b8860b", width=12)
    pen.ellipse((200, 600, 260, 660), seal)
    for at, size, text in [
        ((330, 120), 90, "CERTIFICATE"),
        ((200, 380), 44, name),
        ((850, 700), 26, date),
    ]:
        pen.text(at, text, "#222", ImageFont.load_default(size))
    return image


def table(seed):
    image, chance = Image.new("RGB", (900, 600), "white"), random.Random(seed)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    for top in range(20, 560, 40):
        for left in range(20, 860, 170):
            pen.rectangle((left, top, left + 170, top + 40), outline="grey")
            pen.text((left + 60, top + 10), str(chance.randrange(10, 100)), "black", font)
    return image


def shrunk(image, scale, format="JPEG", resample=Image.Resampling.BICUBIC, **options):
    return encode(
        image.resize([round(side * scale) for side in image.size], resample), format, **options
    )


@pytest.mark.parametrize("resample", copies.FILTERS)
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_the_largest_copy_stands_where_the_picture_first_appears(format, resample):
    images = {
        "thumbnail": shrunk(photo(1), 0.27, format, resample),
        "other": shrunk(photo(2), 0.5),
        "original": shrunk(photo(1), 1, quality=92),
        "medium": shrunk(photo(1), 0.6, format, resample),
    }
    assert without_smaller_copies(images) == ["original", "other"]


def test_each_certificate_is_kept_once():
    names = ["Li Lei", "Han Meimei", "Zhang Wei", "Li Wei"]
    images = {f"small {name}": shrunk(certificate(name), 0.5, quality=85) for name in names}
    images |= {name: encode(certificate(name)) for name in names[:3]}
    assert without_smaller_copies(images) == [*names[:3], "small Li Wei"]


def burst(moved=0, light=0):
    image = photo(3).point(lambda level: level + light)
    ImageDraw.Draw(image).ellipse((400 + moved, 300, 430 + moved, 340), "#301810")
    return image


DIFFERENT = {
    "a letter": lambda: (certificate(), certificate(name="Wang Xiaoning")),
    "a digit": lambda: (certificate(), certificate(date="2023-06-13")),
    "a colour": lambda: (certificate(), certificate(seal="#3060c8")),
    "a table's numbers": lambda: (table(1), table(2)),
    "someone moved": lambda: (burst(), burst(moved=4)),
    "the light changed": lambda: (burst(), burst(light=4)),
    "the camera moved": lambda: (burst(), burst().rotate(0, translate=(3, 0))),
}


@pytest.mark.parametrize("change", DIFFERENT)
def test_pictures_that_barely_differ_are_both_kept(change):
    one, other = DIFFERENT[change]()
    original = encode(one, "JPEG", quality=92)
    for scale in (0.9, 0.5, 0.25, 0.1):
        for options in ({"format": "PNG"}, {"quality": 90}, {"quality": 70}):
            images = {"one": original, "other": shrunk(other, scale, **options)}
            assert without_smaller_copies(images) == ["one", "other"], (scale, options)


def test_one_faint_digit_in_small_print_keeps_a_page():
    def page(digit):
        image = Image.new("RGB", (800, 600), "white")
        for top in range(50, 550, 60):
            text = f"Row {top} score 8{digit if top == 350 else 0} passed"
            ImageDraw.Draw(image).text((100, top), text, "#999", ImageFont.load_default(14))
        return image

    for digit in range(10):
        images = {"small": shrunk(page(digit), 0.5, quality=90), "large": encode(page(8))}
        assert ("small" in without_smaller_copies(images)) == (digit != 8)


def test_a_tiny_thumbnail_is_trusted_for_a_photo_but_not_for_a_page():
    for image, kept in [(photo(1), ["large"]), (certificate(), ["tiny", "large"])]:
        assert (
            without_smaller_copies({"tiny": shrunk(image, 0.15, "PNG"), "large": encode(image)})
            == kept
        )


def test_a_thumbnail_matches_an_original_that_is_stored_sideways():
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = encode(photo(1).transpose(Image.Transpose.ROTATE_90), "JPEG", quality=92, exif=exif)
    assert without_smaller_copies({"small": shrunk(photo(1), 0.4), "large": sideways}) == ["large"]


def test_only_one_shape_at_two_sizes_is_decoded(monkeypatch):
    decoded, decode = [], media.decode
    monkeypatch.setattr(
        media, "decode", lambda data, **how: decoded.append(data) or decode(data, **how)
    )
    images = {str(n): picture(n, (160, 120) if n % 2 else (120, 160)) for n in range(200)}
    assert without_smaller_copies(images) == list(images)
    assert not decoded
    images["large"] = picture(999, (320, 240))
    assert without_smaller_copies(images) == list(images)
    assert len(decoded) == 101


def test_what_cannot_be_read_is_kept():
    whole = shrunk(photo(1), 1)
    images = {"junk": b"junk", "small": shrunk(photo(1), 0.5), "cut": whole[: len(whole) // 2]}
    assert without_smaller_copies(images) == list(images)
    assert without_smaller_copies({}) == []


def test_signatures_group_reposts_and_nothing_else():
    chance = random.Random(0)
    pictures = [photo(seed, (400, 300)) for seed in range(30)]
    pictures += [certificate(), certificate("Han Meimei"), pictures[0].resize((300, 400))]
    shown = [chance.randrange(len(pictures)) for _ in range(150)]
    reposts = [
        shrunk(pictures[n], chance.uniform(0.4, 1), quality=chance.randrange(70, 95)) for n in shown
    ]
    groups = group_copies([signature(media.decode(data)) for data in reposts])
    assert groups.tolist() == [shown.index(n) for n in shown]
    assert group_copies([]).tolist() == []


def test_copies_are_found_among_many_signatures_and_many_equal_ones():
    chance, count = np.random.default_rng(0), 5000
    originals = np.zeros(count, copies.SIGNATURE)
    originals["size"] = 400, 300
    originals["grey"] = chance.integers(5, 250, originals["grey"].shape)
    reposts = originals.copy()
    reposts["grey"] = reposts["grey"] + chance.integers(-2, 3, reposts["grey"].shape)
    signatures = [one.tobytes() for one in (*originals, *reposts, *[originals[0]] * count)]
    assert group_copies(signatures).tolist() == [*range(count), *range(count), *[0] * count]
