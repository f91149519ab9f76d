"""Rasters: TIFFs whose bands are measurements, as many and as deep as a sensor gives."""

import io
import logging
import math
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
# Pillow reads these with nothing lost.
PLAIN_TYPES = {GREY: ("uint8", "uint16", "int16", "uint32", "int32", "float32"), RGB: ("uint8",)}
MAX_PICTURE_BANDS = 6

Bands = NDArray[Any]
"""Bands × height × width."""


class Raster(NamedTuple):
    size: tuple[int, int]
    is_picture: bool
    """Pillow shows it too, as it does 16-bit RGB."""


def find_raster(data: bytes) -> Raster | None:
    """From the header alone. None for any other file, and for one band that Pillow reads."""
    if not data.startswith(SIGNATURES):
        return None
    with suppress(_Damaged), _opened(data) as tiff:
        page = tiff.pages.first
        if page.photometric not in (GREY, RGB) or page.dtype.kind not in "uif":
            return None
        series, is_grey, depth = _series(tiff), page.photometric == GREY, page.dtype.name
        count, height, width = (_three(series.shape)[axis] for axis in _order(series))
        is_plain = count <= (1 if is_grey else 3) + any(page.extrasamples)
        if not count * height * width or (is_plain and depth in PLAIN_TYPES[page.photometric]):
            return None
        is_picture = not is_grey and count <= MAX_PICTURE_BANDS and depth in ("uint8", "uint16")
        if (refusal := _refusal(page, count, height * width)) and not is_picture:
            raise UnreadableError(refusal)
        return None if refusal else Raster((width, height), is_picture)
    return None  # Pillow is more forgiving, or else says what is wrong


def read_raster(data: bytes) -> Bands:
    """Of a file that `find_raster` took for one."""
    with _opened(data) as tiff:
        series = _series(tiff)
        values: Bands = series.asarray(maxworkers=1)
        return values.reshape(_three(values.shape)).transpose(_order(series))


def to_picture(bands: Bands) -> Image.Image:
    """False colour: the means of the three thirds of its bands, stretched to their own range."""
    thirds = np.array_split(bands, 3) if len(bands) >= 3 else [bands] * 3
    planes = np.stack([as_floats(third).mean(axis=0) for third in thirds], axis=2)
    known = planes[~np.isnan(planes)]
    black, white = np.percentile(known, (1, 99)) if known.size else (0, 0)
    planes -= black
    planes *= 255 / (white - black or 1)
    return Image.fromarray(np.nan_to_num(planes, False, 255).clip(0, 255).round().astype(np.uint8))


def as_floats(bands: Bands) -> NDArray[np.float32]:
    """With NaN for every kind of gap."""
    with np.errstate(over="ignore"):
        floats = bands.astype(np.float32)
    if bands.dtype.kind == "f":
        floats[np.abs(floats) > MAX_VALUE] = np.nan
    return floats


def resized(bands: Bands, size: tuple[int, int]) -> NDArray[np.float32]:
    planes = (Image.fromarray(as_floats(band)) for band in bands)
    return np.stack([np.asarray(plane.resize(size, Image.Resampling.BILINEAR)) for plane in planes])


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


def _refusal(page: Any, bands: int, pixels: int) -> str | None:
    import tifffile

    if bands > MAX_BANDS:
        return f"its {bands:,} bands are over the limit of {MAX_BANDS}"
    if max(bands * pixels, math.prod(page.chunks)) * max(4, page.dtype.itemsize) > MAX_UNPACKED:
        return f"its bands, as floats, are over the limit of {MAX_UNPACKED >> 20} MB"
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        return f"its bands are compressed by {page.compression.name}; save it with Deflate"
    return None


def _three(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (math.prod(shape[:-2]), *shape[-2:])


def _order(series: Any) -> tuple[int, int, int]:
    """Its axes as bands, height and width."""
    shape = series.shape
    # Given height × width × bands and no more, tifffile writes a page for each row.
    is_by_rows = series.axes == "QYX" and shape[2] < min(*shape[:2], MAX_TRAILING_BANDS + 1)
    return (2, 0, 1) if is_by_rows or series.axes.endswith("S") else (0, 1, 2)
