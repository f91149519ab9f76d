"""Rasters: TIFFs whose bands are measurements, as many and as deep as a sensor gives."""

import io
import logging
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from corpus.errors import UnreadableError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_BANDS = 512
MAX_UNPACKED = 256 << 20
MAX_TRAILING_BANDS = 32
# GIS programs mark a gap with the lowest or highest float.
MAX_VALUE = 1e30
GREY, RGB = 1, 2
GDAL_NODATA = 42113
# None, LZW, Deflate (twice), PackBits, LZMA and Zstandard. The others' tiles state sizes of their
# own, which the header's limits would not bound.
COMPRESSIONS = (1, 5, 8, 32946, 32773, 34925, 50000)
# By byte order, the number types of one band that Pillow shows rightly.
GREY_PICTURES = {"<": ("uint16", "int16", "uint32", "int32", "float32"), ">": ("uint16",)}
MAX_PICTURE_BANDS = 6
SIDE_FOR_LEVELS = 1024

Bands = NDArray[Any]
"""Bands × height × width."""


class Raster(NamedTuple):
    size: tuple[int, int]
    is_picture: bool
    """Pillow shows it too, as it does 16-bit RGB."""


def find_raster(data: bytes) -> Raster | None:
    """From the header alone. None for any other file, such as a plain 8-bit picture."""
    if not data.startswith(SIGNATURES):
        return None
    with suppress(_Damaged), _opened(data) as tiff:
        page = tiff.pages.first
        if page.photometric not in (GREY, RGB) or page.dtype.kind not in "uif":
            return None
        series, is_grey, depth = _series(tiff), page.photometric == GREY, page.dtype.name
        count, height, width = (_three(series.shape)[axis] for axis in _order(series))
        # Unless told otherwise, GDAL marks a fourth 8-bit band as alpha, infrared or not.
        has_alpha = any(page.extrasamples) and not tiff.is_geotiff
        is_plain = count <= (1 if is_grey else 3) + has_alpha
        if not count * height * width or (is_plain and depth == "uint8"):
            return None
        if is_grey:
            is_picture = count == 1 and depth in GREY_PICTURES[tiff.byteorder]
            is_picture &= GDAL_NODATA not in page.tags and page.compression in COMPRESSIONS
        else:
            is_picture = count <= MAX_PICTURE_BANDS and depth in ("uint8", "uint16")
        is_picture &= not data.startswith(SIGNATURES[-1])  # Pillow reads no big-endian BigTIFF
        if (refusal := _refusal(page, count, height * width)) and not is_picture:
            raise UnreadableError(refusal)
        return None if refusal else Raster((width, height), is_picture)
    return None  # Pillow is more forgiving, or else says what is wrong


def read_raster(data: bytes) -> Bands:
    """Of a file that `find_raster` took for one. One that has nodata values comes as floats."""
    with _opened(data) as tiff:
        series = _series(tiff)
        values: Bands = series.asarray(maxworkers=1)
        if (nodata := tiff.pages.first.tags.valueof(GDAL_NODATA)) is not None:
            values = _with_gaps(values, nodata)
        return values.reshape(_three(values.shape)).transpose(_order(series))


def to_picture(bands: Bands) -> Image.Image:
    """False colour: the means of the three thirds of its bands, stretched to their own range."""
    thirds = np.array_split(bands, 3) if len(bands) >= 3 else [bands]
    planes = np.stack([as_floats(third).mean(axis=0) for third in thirds], axis=2)
    down, across = (math.ceil(side / SIDE_FOR_LEVELS) for side in bands.shape[1:])
    known = (sample := planes[::down, ::across])[~np.isnan(sample)]
    black, white = np.percentile(known, (1, 99)) if known.size else (0, 0)
    planes -= black
    planes *= 255 / (white - black or 1)
    planes[np.isnan(planes)] = 255
    levels = planes.clip(0, 255, out=planes).round(out=planes).astype(np.uint8)
    return Image.fromarray(np.broadcast_to(levels, (*bands.shape[1:], 3)))


def as_floats(bands: Bands) -> NDArray[np.float32]:
    """With NaN for every kind of gap."""
    with np.errstate(over="ignore"):
        floats = bands.astype(np.float32)
    if bands.dtype.kind == "f":
        floats[np.abs(floats) > MAX_VALUE] = np.nan
    return floats


def resized(bands: Bands, size: tuple[int, int]) -> NDArray[np.float32]:
    """A pixel is a gap only if all that it covers is, or else a few gaps would spread over all."""

    def resize(plane: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR))

    def resize_known(plane: NDArray[np.float32]) -> NDArray[np.float32]:
        if (known := ~np.isnan(plane)).all():
            return resize(plane)
        plane[~known] = 0
        with np.errstate(invalid="ignore"):
            return resize(plane) / resize(known.astype(np.float32))

    return np.stack([resize_known(as_floats(band)) for band in bands])


def to_npz(bands: Bands, shorter_side: int) -> bytes:
    """As shards hold them: in their own number type, and scaled down as pictures are."""
    _, height, width = bands.shape
    if (scale := shorter_side / min(height, width)) < 1:
        smaller = resized(bands, (round(width * scale), round(height * scale)))
        bands = (smaller if bands.dtype.kind == "f" else smaller.round()).astype(bands.dtype)
    np.savez_compressed(sink := io.BytesIO(), bands=np.ascontiguousarray(bands))
    return sink.getvalue()


def from_npz(data: bytes) -> Bands:
    return np.asarray(np.load(io.BytesIO(data))["bands"])


def npz_to_tiff(data: bytes) -> bytes:
    """An exported sample's bands, as a raster again."""
    import tifffile

    try:
        if sum(one.file_size for one in zipfile.ZipFile(io.BytesIO(data)).filelist) > MAX_UNPACKED:
            raise ValueError(f"they are over the limit of {MAX_UNPACKED >> 20} MB")
        bands, sink = from_npz(data), io.BytesIO()
        layout = tifffile.PLANARCONFIG.SEPARATE if len(bands) > 1 else None
        tifffile.imwrite(sink, bands, photometric=GREY, planarconfig=layout, compression="zlib")
    except Exception as error:  # zipfile, numpy and tifffile each fail in their own ways
        raise UnreadableError(f"its .npz holds no readable bands ({error})") from None
    return sink.getvalue()


class _Damaged(UnreadableError):
    pass


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    import tifffile

    logging.getLogger("tifffile").disabled = True
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            yield tiff
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:  # tifffile and its codecs fail in many ways
        raise _Damaged(f"the image is damaged ({error})") from None


def _series(tiff: Any) -> Any:
    """All its pages if they are bands, which those of a scanned document are not."""
    page = tiff.pages.first
    is_stack = page.dtype.itemsize > 1 or tiff.is_shaped or tiff.is_imagej or tiff.is_ome
    return tiff.series[0] if is_stack and page.samplesperpixel == 1 else page


def _with_gaps(values: Bands, nodata: str) -> Bands:
    with suppress(ValueError), np.errstate(over="ignore"):
        if (gaps := values == float(nodata)).any():
            values = as_floats(values)
            values[gaps] = np.nan
    return values


def _refusal(page: Any, bands: int, pixels: int) -> str | None:
    if bands > MAX_BANDS:
        return f"its {bands:,} bands are over the limit of {MAX_BANDS}"
    if max(bands * pixels, math.prod(page.chunks)) * max(4, page.dtype.itemsize) > MAX_UNPACKED:
        return f"its bands, as floats, are over the limit of {MAX_UNPACKED >> 20} MB"
    if page.compression not in COMPRESSIONS:
        return f"its bands are compressed by {page.compression.name}; save it with Deflate or LZW"
    return None


def _three(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (math.prod(shape[:-2]), *shape[-2:])


def _order(series: Any) -> tuple[int, int, int]:
    """Its axes as bands, height and width."""
    shape = series.shape
    # Given height × width × bands and no more, tifffile writes a page for each row.
    is_by_rows = series.axes == "QYX" and shape[2] < min(*shape[:2], MAX_TRAILING_BANDS + 1)
    return (2, 0, 1) if is_by_rows or series.axes.endswith("S") else (0, 1, 2)
