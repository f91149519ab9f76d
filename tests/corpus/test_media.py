import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from corpus import media
from corpus.errors import UnreadableError
from corpus.settings import ShardSettings
from tests.parts import encode, picture


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF"])
def test_common_formats_decode_to_rgb(format):
    image = media.decode(picture(1, format=format))
    assert (image.mode, image.size) == ("RGB", (160, 120))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("missing", [1, 2, 20])
def test_a_jpeg_without_its_last_bytes_is_shown(missing, progressive):
    whole = picture(1, (400, 300), progressive=progressive)
    cut, intact = (np.asarray(media.decode(data), int) for data in (whole[:-missing], whole))
    assert np.abs(cut - intact).mean() < 2


@pytest.mark.parametrize("size", [(160, 120), (2000, 1500)])
def test_half_a_jpeg_is_broken(size):
    whole = picture(1, size)
    with pytest.raises(UnreadableError, match="cut short"):
        media.to_shard_jpeg(whole[: len(whole) // 2], ShardSettings(image_size=32))


def test_what_hides_under_transparent_pixels_stays_hidden():
    assert (
        media.decode(encode(Image.new("RGBA", (4, 4), (255, 0, 0, 0)))).getpixel((0, 0))
        == (255,) * 3
    )


def test_sixteen_bit_grey_is_scaled():
    grey = Image.fromarray(np.full((4, 4), 0x8000, np.uint16))
    assert media.decode(encode(grey)).getpixel((0, 0)) == (128,) * 3


def test_a_photo_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert media.decode(picture(1, exif=exif)).size == (120, 160)


@pytest.mark.parametrize(("size", "kept"), [((900, 600), (576, 384)), ((90, 60), (90, 60))])
def test_shards_hold_smaller_images_but_never_larger(size, kept):
    assert (
        Image.open(io.BytesIO(media.to_shard_jpeg(picture(1, size), ShardSettings()))).size == kept
    )


def test_too_many_pixels_are_refused_from_the_header():
    with pytest.raises(UnreadableError, match="limit"):
        media.measure(encode(Image.new("1", (11_000, 11_000))))


@given(
    st.sampled_from(["JPEG", "PNG", "GIF", "WEBP"]),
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
