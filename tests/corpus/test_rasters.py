import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from corpus import rasters
from corpus.errors import UnreadableError
from corpus.media import decode, measure, to_shard_bands
from corpus.settings import ShardSettings
from tests.parts import encode, picture
from tests.rasters import tiff

SHARDS = ShardSettings(image_size=48)
LAYOUTS = {
    "interleaved": lambda v: tiff(v.transpose(1, 2, 0), photometric="minisblack", planarconfig="contig"),
    "planar": lambda v: tiff(v, photometric="minisblack", planarconfig="separate", compression="zlib"),
    "pages": lambda v: tiff(v, photometric="minisblack", byteorder=">"),
    "a page a row": lambda v: tiff(v.transpose(1, 2, 0), photometric="minisblack"),
}  # fmt: skip


def kept(data):
    count, npz = to_shard_bands(data, SHARDS)
    bands = rasters.from_npz(npz)
    assert count == len(bands)
    return bands


def noise(shape, dtype):
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return random.normal(0, 1e4, shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


@settings(max_examples=60)
@given(
    st.sampled_from([2, 3, 4, 13]),
    st.sampled_from(["u1", "u2", "i2", "u4", "f4", "f8"]),
    st.sampled_from(list(LAYOUTS)),
)
def test_every_band_is_kept_exactly_however_the_file_lays_them_out(count, dtype, layout):
    values = noise((count, 40, 50), dtype)
    data = LAYOUTS[layout](values)
    np.testing.assert_array_equal(kept(data), values, strict=True)
    assert measure(data) == decode(data).size == (50, 40)


@settings(max_examples=150)
@given(
    st.sampled_from([1, 4, 13]),
    st.sampled_from(["u2", "i2", "u4", "f4", "f8"]),
    st.sampled_from(["contig", "separate"]),
    st.fixed_dictionaries(
        {
            "compression": st.sampled_from(["lzw", "zlib", "zstd"]),
            "predictor": st.booleans(),
            "tile": st.sampled_from([None, (16, 32)]),
            "byteorder": st.sampled_from("<>"),
            "bigtiff": st.booleans(),
        }
    ),
)
def test_rasters_are_read_as_gis_programs_save_them(count, dtype, planes, options):
    values = noise((count, 40, 50), dtype)
    laid_out = values.transpose(1, 2, 0) if planes == "contig" else values
    options |= {"planarconfig": planes if count > 1 else None, "metadata": None}
    data = tiff(laid_out.squeeze(), photometric="minisblack", **options)
    np.testing.assert_array_equal(kept(data), values, strict=True)
    assert measure(data) == decode(data).size == (50, 40)


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize(("dtype", "nodata"), [("i2", "-9999"), ("u2", "0"), ("f4", "-9999.9")])
def test_the_nodata_value_is_a_gap(count, dtype, nodata):
    values = np.tile(np.arange(1, 51, dtype=dtype), (count, 40, 1))
    values[:, :10] = float(nodata)
    tags = [(rasters.GDAL_NODATA, "s", 0, nodata)]
    data = tiff(values.squeeze(), photometric="minisblack", extratags=tags)
    np.testing.assert_array_equal(kept(data), np.where(values > 0, values, np.nan))
    assert np.asarray(decode(data))[[0, 20, 20], [0, 0, 25], 0].tolist() == [255, 0, 130]


def test_scattered_gaps_do_not_spread_when_a_raster_is_scaled_down():
    values = np.full((2, 480, 480), 7, "f4")
    values[:, ::9, ::9] = values[:, :100] = np.nan
    smaller = kept(LAYOUTS["planar"](values))
    assert np.isnan(smaller[:, :9]).all()
    np.testing.assert_allclose(smaller[:, 10:], 7, rtol=1e-5)


@pytest.mark.parametrize(("count", "dtype"), [(1, "f4"), (2, "u1"), (3, "u1"), (3, "u2")])
def test_exported_bands_become_the_same_raster_again(count, dtype):
    values = noise((count, 40, 50), dtype)
    npz = rasters.to_npz(values, 48)
    np.testing.assert_array_equal(kept(rasters.npz_to_tiff(npz)), values, strict=True)
    with pytest.raises(UnreadableError, match="no readable bands"):
        rasters.npz_to_tiff(npz[:-30])


def test_deep_grey_is_kept_from_png_and_lzw_and_colour_with_infrared_has_four_bands():
    values = noise((40, 50), "u2")
    for options in ({"format": "PNG"}, {"format": "TIFF", "compression": "tiff_lzw"}):
        np.testing.assert_array_equal(kept(encode(Image.fromarray(values), **options))[0], values)
    four = noise((40, 50, 4), "u1")
    data = tiff(four, photometric="rgb", extrasamples=["unspecified"])
    np.testing.assert_array_equal(kept(data), four.transpose(2, 0, 1))
    np.testing.assert_array_equal(decode(data), four[:, :, :3])
    geo_keys = [(34735, "H", 4, (1, 1, 0, 0))]
    data = tiff(four, photometric="rgb", extrasamples=["unassalpha"], extratags=geo_keys)
    np.testing.assert_array_equal(kept(data), four.transpose(2, 0, 1))


def test_ordinary_pictures_and_scans_need_nothing_beside_their_jpeg():
    page = Image.new("L", (40, 40))
    scan = encode(page, "TIFF", save_all=True, append_images=[page])
    for data in (picture(1), picture(1, format="TIFF"), scan, encode(page.convert("RGBA"), "TIFF")):
        assert to_shard_bands(data, SHARDS) is None


def test_a_deep_picture_that_lacks_its_last_bytes_is_still_shown():
    cut = encode(Image.fromarray(noise((200, 50), "u2")))[:-200]
    assert (decode(cut).size, to_shard_bands(cut, SHARDS)) == ((50, 200), None)


def test_a_large_raster_is_scaled_down_in_its_own_type_and_range():
    values = np.broadcast_to(np.array([7, 40_000], "u2")[:, None, None], (2, 96, 192))
    np.testing.assert_array_equal(kept(LAYOUTS["pages"](values)), values[:, :48, :96], strict=True)


def test_gaps_are_white_and_do_not_darken_the_rest():
    values = np.tile(np.linspace(-5, 5, 50, dtype="f4"), (5, 40, 1))
    values[:, 0, :2] = np.nan, np.finfo("f4").min
    shown = np.asarray(decode(LAYOUTS["planar"](values)))[:, :, 0]
    assert [*shown[0, :2], *shown[1, [0, 25, 49]]] == [255, 255, 0, 130, 255]


def test_rasters_past_a_limit_or_in_an_unread_compression_are_refused_from_the_header():
    many = LAYOUTS["planar"](np.zeros((513, 2, 2), "u2"))
    large = LAYOUTS["planar"](np.zeros((5, 4000, 4000), "u1"))
    lerc = tiff(np.zeros((5, 8, 8), "u2"), photometric="minisblack", compression="lerc")
    for data, reason in ((many, "513 bands"), (large, "256 MB"), (lerc, "LERC; save it with")):
        with pytest.raises(UnreadableError, match=reason):
            measure(data)


@given(st.sampled_from(list(LAYOUTS)), st.integers(4, 400), st.integers(0, 255), st.booleans())
def test_a_damaged_raster_is_read_or_refused_with_a_reason(layout, place, byte, is_cut):
    data = LAYOUTS[layout](noise((5, 8, 8), "u2"))
    data = data[:place] + (b"" if is_cut else bytes([byte]) + data[place + 1 :])
    for read in (measure, decode, lambda data: to_shard_bands(data, SHARDS)):
        try:
            read(data)
        except UnreadableError as error:
            assert str(error)
