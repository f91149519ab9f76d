import io
import pickle
import random
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from corpus import colours, media
from corpus.errors import UnreadableError
from corpus.settings import ShardSettings
from tests.parts import encode, picture

pillow_heif.register_heif_opener()

ORIENTATION = 0x0112
RED, BLUE, WHITE = (200, 30, 30), (30, 30, 200), (255, 255, 255)
QUARTERS = np.array([[RED, BLUE], [(30, 200, 30), (220, 220, 40)]], np.uint8)
UPRIGHT = QUARTERS.repeat(32, axis=0).repeat(48, axis=1)
# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}


def assert_shows_quarters(data):
    pixels = np.asarray(media.decode(data), int)
    assert (pixels.shape, media.measure(data)) == (UPRIGHT.shape, (96, 64))
    assert np.abs(pixels[16::32, 24::48] - QUARTERS).max() <= 8


def colour(data):
    return pytest.approx(media.decode(data).getpixel((0, 0)), abs=4)


def exif(orientation):
    tags = Image.Exif()
    tags[ORIENTATION], tags[0x010F], tags[0x011A], tags[0x0128] = orientation, "a camera", 72.0, 2
    return tags.tobytes()


@pytest.mark.parametrize("format", media.FORMATS)
def test_each_format_is_told_by_content(format, tmp_path):
    (path := tmp_path / "wrong.jpg").write_bytes(encode(Image.fromarray(UPRIGHT), format))
    assert_shows_quarters(media.read_file(path))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_photo_is_turned_upright_once(format):
    for orientation, stored in STORED.items():
        assert_shows_quarters(encode(Image.fromarray(stored), format, exif=exif(orientation)))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_corrupt_exif_costs_at_most_the_turn(format):
    chance = random.Random(0)
    for _ in range(150):
        tags = bytearray(exif(1))
        for _ in range(3):
            tags[chance.randrange(6, len(tags))] = chance.choice([0, 1, 9, 10, 11, 12, 127, 255])
        assert_shows_quarters(
            encode(Image.fromarray(UPRIGHT), format, exif=bytes(tags[: chance.randrange(8, 120)]))
        )


def test_a_turn_is_kept_when_the_rest_of_the_exif_is_lost():
    assert_shows_quarters(encode(Image.fromarray(STORED[6]), "JPEG", exif=exif(6)[:-12]))


def test_the_heif_library_is_loaded_only_for_a_heic():
    script = """if True:
        import sys
        from corpus import media
        media.decode(bytes.fromhex(sys.argv[1]))
        assert "pillow_heif" not in sys.modules
        print(media.decode(bytes.fromhex(sys.argv[2])).size)"""
    files = [picture(1, format=format).hex() for format in ("AVIF", "HEIF")]
    assert (
        subprocess.check_output([sys.executable, "-c", script, *files], text=True) == "(160, 120)\n"
    )


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk_is_not_shown_as_a_negative(format):
    assert colour(encode(Image.new("CMYK", (16, 16), (0, 255, 255, 55)), format)) == (200, 0, 0)


def test_ycck_is_read():
    # Adobe stores the inks as if they were RGB, in YCbCr; Pillow inverts whatever it writes.
    planes = Image.new("RGB", (1, 1), (0, 255, 255)).convert("YCbCr").getpixel((0, 0))
    data = bytearray(encode(Image.new("CMYK", (16, 16), (*(255 - n for n in planes), 55)), "JPEG"))
    data[data.index(b"Adobe") + 11] = 2
    assert colour(bytes(data)) == (200, 0, 0)


def grey_press_profile():
    """An ICC profile for a press on which every coloured ink prints mid grey (L* 50)."""
    ramp, identity = bytes(range(256)), struct.pack(">9i", *(np.eye(3, dtype=int).ravel() << 16))
    corners = bytes([255, 128, 128] + [0, 128, 128] + [128, 128, 128, 0, 128, 128] * 7)
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity + ramp * 4 + corners + ramp * 3
    header = struct.pack(
        ">I4xI12s12x4s28x3I48x",
        144 + len(table),
        2 << 24,
        b"prtrCMYKLab ",
        b"acsp",
        63190,
        65536,
        54061,
    )
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize(
    ("profile", "shown"),
    [(grey_press_profile(), (119, 119, 119)), (b"damaged", (255, 0, 0))],
    ids=["sound", "damaged"],
)
def test_cmyk_follows_its_profile(profile, shown):
    inks = Image.new("CMYK", (16, 16), (0, 255, 255, 0))
    assert colour(encode(inks, "JPEG", icc_profile=profile)) == shown


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize(("alpha", "shown"), [(0, WHITE), (128, (227, 142, 142)), (255, RED)])
def test_transparency_is_shown_on_white(format, alpha, shown):
    assert colour(encode(Image.new("RGBA", (16, 16), (*RED, alpha)), format)) == shown


@pytest.mark.parametrize(
    ("format", "transparency", "shown"),
    [("GIF", 0, WHITE), ("PNG", 0, WHITE), ("PNG", b"\x80\xff", (227, 142, 142))],
)
def test_a_palette_keeps_its_transparency(format, transparency, shown):
    image = Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette([*RED, *BLUE])
    decoded = media.decode(encode(image, format, transparency=transparency))
    assert [decoded.getpixel((x, 0)) for x in (0, 1)] == [shown, BLUE]


@pytest.mark.parametrize(
    ("format", "type", "values", "options", "shown"),
    [
        ("PNG", "<u2", [0, 0x8000, 0xFFFF], {}, [0, 128, 255]),
        ("PNG", "<u2", [0, 0x8000, 300], {"transparency": 300}, [0, 128, 255]),
        ("TIFF", ">u2", [0, 0x4000, 0x8000], {}, [0, 64, 128]),
        ("TIFF", "i4", [0, 100, 200], {}, [0, 100, 200]),
        ("TIFF", "i4", [0, 0x4000, 0x8000], {}, [0, 64, 128]),
        ("TIFF", "i4", [-(2**31), -(2**30), 2**31 - 1], {}, [0, 64, 255]),
        ("TIFF", "f4", [0, 0.25, 0.75], {}, [0, 64, 191]),
        ("TIFF", "f4", [-10, 0, 30, np.nan, np.inf], {}, [0, 64, 255, 255, 255]),
        ("TIFF", "f4", [np.nan], {}, [255]),
    ],
)
def test_deep_grey_is_scaled(format, type, values, options, shown):
    data = encode(Image.fromarray(np.array([values], type)), format, **options)
    assert np.asarray(media.decode(data))[0].tolist() == [[level] * 3 for level in shown]


def test_unsigned_32_bit_grey_does_not_wrap_round():
    signed = encode(Image.fromarray(np.array([[0, 2**30, -1]], "i4")), "TIFF")
    unsigned = signed.replace(*(struct.pack("<HHIH", 339, 3, 1, kind) for kind in (2, 1)))
    assert np.asarray(media.decode(unsigned))[0, :, 0].tolist() == [0, 64, 255]


def test_sixteen_bit_colour_is_scaled():
    row = b"\0" + struct.pack(">3H", *(level * 257 for level in RED))
    header = struct.pack(">IIBB3x", 1, 1, 16, 2)
    assert colour(png(IHDR=header, IDAT=zlib.compress(row), IEND=b"")) == RED


def test_strips_join_up(monkeypatch):
    monkeypatch.setattr(colours, "STRIP_PIXELS", 96 * 5)
    data = encode(Image.fromarray(UPRIGHT).convert("RGBA"))
    assert (np.asarray(media.decode(data)) == UPRIGHT).all()


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG", "MPO", "TIFF", "AVIF", "HEIF"])
def test_the_first_of_several_frames_is_shown(format):
    later = [Image.new("RGB", (96, 64), shade) for shade in ("black", "grey")]
    assert_shows_quarters(
        encode(Image.fromarray(UPRIGHT), format, save_all=True, append_images=later)
    )


def test_an_apng_shows_its_first_frame_and_not_its_stand_in():
    stand_in, frames = Image.new("RGB", (96, 64)), [Image.fromarray(STORED[n]) for n in (1, 2)]
    assert_shows_quarters(encode(stand_in, save_all=True, append_images=frames, default_image=True))


CUT_KINDS = {
    "JPEG": ("RGB", "JPEG", {}),
    "progressive JPEG": ("RGB", "JPEG", {"progressive": True}),
    "JPEG with restarts": ("RGB", "JPEG", {"restart_marker_blocks": 2}),
    "CMYK JPEG": ("CMYK", "JPEG", {}),
    "PNG": ("RGB", "PNG", {}),
    "palette PNG": ("P", "PNG", {}),
    "GIF": ("P", "GIF", {"interlace": False}),
    "interlaced GIF": ("P", "GIF", {"interlace": True, "transparency": 0}),
    "WebP": ("RGB", "WEBP", {}),
    "WebP with EXIF": ("RGBA", "WEBP", {"exif": exif(1)}),
    "lossless WebP": ("RGB", "WEBP", {"lossless": True}),
}


def grainy(mode, format, options):
    smooth = np.asarray(media.decode(picture(1, (320, 240))))
    grain = np.random.default_rng(0).normal(0, 6, smooth.shape)
    return encode(
        Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8)).convert(mode),
        format,
        **options,
    )


@pytest.mark.parametrize("kind", CUT_KINDS)
def test_an_image_without_its_last_bytes_is_shown(kind):
    whole = grainy(*CUT_KINDS[kind])
    intact = np.asarray(media.decode(whole))
    for missing in range(1, 33):
        cut = np.asarray(media.decode(whole[:-missing]))
        assert media.measure(whole[:-missing]) == (320, 240)
        assert (cut[:200] == intact[:200]).all(), missing
        assert (cut != intact).mean() < 0.03, missing


@pytest.mark.parametrize("kind", CUT_KINDS)
def test_an_image_that_is_cut_short_is_refused(kind):
    whole, chance = grainy(*CUT_KINDS[kind]), random.Random(0)
    for _ in range(30):
        with pytest.raises(UnreadableError, match="cut short"):
            media.decode(whole[: int(len(whole) * chance.uniform(0.2, 0.7))], at_least=32)


@pytest.mark.parametrize("format", ["BMP", "TIFF", "AVIF", "HEIF"])
def test_half_a_file_in_another_format_is_refused(format):
    whole = grainy("RGB", format, {})
    with pytest.raises(UnreadableError):
        media.decode(whole[: len(whole) // 2])


def test_a_cut_photo_is_turned_too():
    assert_shows_quarters(encode(Image.fromarray(STORED[6]), "JPEG", exif=exif(6))[:-2])


@pytest.mark.parametrize(
    ("size", "kept"), [((900, 600), (576, 384)), ((90, 60), (90, 60)), ((130_000, 1), (65_000, 1))]
)
def test_shards_hold_smaller_images_but_never_larger(size, kept):
    assert (
        Image.open(
            io.BytesIO(media.to_shard_jpeg(encode(Image.new("RGB", size)), ShardSettings()))
        ).size
        == kept
    )


@pytest.mark.parametrize("side", [50, 70, 130, 190, 500])
def test_shrinking_leaves_no_moire_and_agrees_with_pillow(side):
    stripes = Image.fromarray(np.tile(np.uint8([0, 255]), (side, side // 2))).convert("RGB")
    for image in (stripes, Image.fromarray(UPRIGHT).resize((side, side))):
        shrunk = np.asarray(media.to_shard_size(encode(image), ShardSettings(image_size=32)), int)
        assert np.abs(shrunk - image.resize((32, 32), Image.Resampling.BICUBIC)).mean() < 6


def png(**chunks):
    named = [name.encode() + body for name, body in chunks.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in named
    )


def claiming(format, marker, offset, layout, *numbers, **options):
    """A small image whose header holds other numbers, this far past the marker."""
    data = bytearray(picture(1, (64, 64), format, **options))
    struct.pack_into(layout, data, data.index(marker) + offset, *numbers)
    return bytes(data)


def bombs(side):
    header, pixels = struct.pack(">IIBB3x", side, side, 8, 6), zlib.compress(bytes(1000))
    frame = struct.pack(">5I2H2B", 0, side, side, 0, 0, 1, 1, 1, 0)
    tiled = picture(1, format="TIFF", tiffinfo={60_322: side, 60_323: side})
    for tag in (322, 323):
        tiled = tiled.replace(struct.pack("<HH", 60_000 + tag, 3), struct.pack("<HH", tag, 3), 1)
    webp_side = min(side, 16383)
    return {
        "lossless WEBP": claiming(
            "WEBP", b"VP8L", 9, "<I", webp_side << 14 | webp_side, lossless=True
        ),
        "WEBP canvas": claiming("WEBP", b"VP8X", 12, "<HxH", side, side, exif=exif(1)),
        "JPEG": claiming("JPEG", b"\xff\xc0", 5, ">HH", side, side),
        "PNG": png(IHDR=header, IDAT=pixels, IEND=b""),
        "APNG": png(IHDR=header, acTL=struct.pack(">II", 2, 0), fcTL=frame, IDAT=pixels, IEND=b""),
        "GIF": claiming("GIF", b"GIF", 6, "<HH", side, side),
        "GIF frame": claiming("GIF", b",\0\0\0\0@\0@\0", 5, "<HH", side, side, disposal=2),
        "WEBP": claiming("WEBP", b"\x9d\x01\x2a", 3, "<HH", webp_side, webp_side),
        "BMP": claiming("BMP", b"BM", 18, "<ii", side, side),
        "TIFF": claiming("TIFF", b"\0\1\4\0", 8, "<IHHII", side, 257, 4, 1, side),
        "TIFF tile": tiled,
        "AVIF": claiming("AVIF", b"ispe", 8, ">II", side, side),
        "HEIF": claiming("HEIF", b"ispe", 8, ">II", side, side),
        "thread": png(IHDR=struct.pack(">IIBB3x", 1, 100_000_000, 8, 6), IDAT=pixels, IEND=b""),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize("side", [11_200, 16_000, 65_000])
def test_a_pixel_bomb_is_refused_without_the_memory_to_hold_it(side):
    script = """if True:
        import pickle, resource, sys
        import pillow_heif, psutil
        from corpus import media
        media.Image.init()
        cap = psutil.Process().memory_info().vms + (200 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for name, data in pickle.load(sys.stdin.buffer).items():
            for read in (media.measure, media.decode):
                try:
                    print(name, read(data))
                except (media.UnreadableError, MemoryError) as error:
                    if "over the limit" not in str(error):
                        print(name, repr(error))"""
    assert (
        subprocess.check_output(
            [sys.executable, "-c", script], input=pickle.dumps(bombs(side))
        ).decode()
        == ""
    )


@given(
    st.sampled_from(["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF"]),
    st.integers(0, 700),
    st.binary(max_size=8),
    st.booleans(),
)
def test_damage_gives_a_picture_or_a_clear_error(format, at, junk, truncate):
    data = picture(1, (48, 32), format)
    try:
        assert media.decode(data[:at] + junk + (b"" if truncate else data[at:])).mode == "RGB"
    except UnreadableError as error:
        assert str(error)
