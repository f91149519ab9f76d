"""Turn image bytes into what a browser would show."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pic_scale
from PIL import ExifTags, Image, UnidentifiedImageError

from corpus import cut_images, rasters
from corpus.colours import deep_grey, to_rgb
from corpus.errors import UnreadableError
from corpus.settings import ShardSettings

FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "HEIF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".apng", ".gif", ".webp", ".bmp", ".tif", ".tiff"}
    | {".avif", ".heic", ".heif", ".hif"}
)
MAX_BYTES = 64 << 20
MAX_PIXELS = 120_000_000
# These formats' decoders hold several copies of the picture.
LOWER_MAX_PIXELS = dict.fromkeys(("WEBP", "AVIF", "HEIF"), 64_000_000)
MAX_SIDE = 500_000
MAX_JPEG_SIDE = 65_000
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = {TURNS[orientation] for orientation in (5, 6, 7, 8)}


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES


def read_file(path: Path) -> bytes:
    """Reads no further than it takes to see that a file is over the limit."""
    try:
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size or MAX_BYTES, MAX_BYTES) + 1)
    except OSError as error:
        raise UnreadableError(error.strerror) from None


def measure(data: bytes) -> tuple[int, int]:
    """Width and height when upright, from the header alone."""
    if (raster := _raster(data)) and not raster.is_picture:
        return raster.size
    with _opened(data) as image:
        return (image.height, image.width) if _turn(image) in SIDEWAYS else image.size


def jpeg_options(data: bytes) -> dict[str, Any]:
    """What makes Pillow compress as this JPEG was compressed; empty for other formats."""
    from PIL.JpegImagePlugin import JpegImageFile, get_sampling

    if _raster(data):
        return {}
    with _opened(data) as image:
        if not isinstance(image, JpegImageFile) or not image.quantization:
            return {}
        return {"qtables": list(image.quantization.values()), "subsampling": get_sampling(image)}


def decode(data: bytes, at_least: int | None = None) -> Image.Image:
    """Upright RGB on white. A JPEG may come smaller, down to `at_least` pixels a side."""
    if (raster := _raster(data)) and not raster.is_picture:
        return rasters.to_picture(rasters.read_raster(data))
    with _opened(data) as image:
        turn = _turn(image)
        rgb = _load(image, data, at_least)
    del image  # or turning would hold three copies
    return rgb if turn is None else rgb.transpose(turn)


def to_shard_jpeg(data: bytes, settings: ShardSettings) -> bytes:
    """The image as shards hold it."""
    return to_jpeg(to_shard_size(data, settings), settings)


def to_shard_size(data: bytes, settings: ShardSettings) -> Image.Image:
    """Decoded, with a shorter side of at most `image_size`."""
    image = decode(data, at_least=settings.image_size)
    scale = min(settings.image_size / min(image.size), MAX_JPEG_SIDE / max(image.size))
    if scale < 1:
        width, height = (max(1, round(side * scale)) for side in image.size)
        image = _shrink(image, (width, height))
    return image


def to_shard_bands(data: bytes, settings: ShardSettings) -> tuple[int, bytes] | None:
    """How many bands it has, and those in full; None where its JPEG has all that matters."""
    bands = rasters.read_raster(data) if _raster(data) else _deep_band(data)
    return None if bands is None else (len(bands), rasters.to_npz(bands, settings.image_size))


def to_jpeg(image: Image.Image, settings: ShardSettings) -> bytes:
    sink = io.BytesIO()
    image.save(sink, "JPEG", quality=settings.quality, comment=b"")
    return sink.getvalue()


def _shrink(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """With Pillow's bicubic filter, in a third of its time."""
    if (factor := max(image.size) // (2 * max(size))) > 1:  # which saves copies of a large image
        image = image.reduce(factor)
    shrunk: Image.Image = pic_scale.resize(image, size, pic_scale.Resampling.CATMULL_ROM)
    return shrunk


def _deep_band(data: bytes) -> rasters.Bands | None:
    """A file that is cut short is left to `decode`, which may still show it."""
    with suppress(UnreadableError), _opened(data) as image:
        if image.mode.startswith(("I", "F")):
            return deep_grey(image)[None]
    return None


def _raster(data: bytes) -> rasters.Raster | None:
    return rasters.find_raster(data) if len(data) <= MAX_BYTES else None


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"the file is over the limit of {MAX_BYTES >> 20} MB")
    _check_pixels(_webp_pixels(data), "WEBP")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(cut_images.mended_webp(data)), formats=_formats(data))
            _check_size(image)
            yield image
    except UnreadableError:
        raise
    except UnidentifiedImageError:
        if data[4:11] in (b"ftypavi", b"ftyphei"):  # their libraries do not say which
            raise UnreadableError("the image is damaged, or over the limit of pixels") from None
        raise UnreadableError(f"not an image ({', '.join(FORMATS)} are read)") from None
    except Image.DecompressionBombError:
        raise UnreadableError(f"the image is over the limit of {MAX_PIXELS:,} pixels") from None
    except MemoryError:
        raise
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise UnreadableError(f"the image is damaged ({error})") from None


def _formats(data: bytes) -> tuple[str, ...]:
    """Those that this file could be in. The HEIF library is loaded for the first that needs it."""
    if data[4:8] != b"ftyp" or data[8:11] == b"avi":
        return FORMATS[:-1]
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return FORMATS


def _check_size(image: Image.Image) -> None:
    tags = getattr(image, "tag_v2", {})  # a TIFF's tiles can be far larger than its picture
    tile = tags.get(ExifTags.Base.TileWidth, 0) * tags.get(ExifTags.Base.TileLength, 0)
    _check_pixels(max(image.width * image.height, tile), image.format)
    if max(image.size) > MAX_SIDE:
        raise UnreadableError(f"the image is over the limit of {MAX_SIDE:,} pixels a side")


def _check_pixels(count: int, format: str | None) -> None:
    if count > (limit := LOWER_MAX_PIXELS.get(format or "", MAX_PIXELS)):
        raise UnreadableError(f"the image is over the limit of {limit:,} pixels")


def _webp_pixels(data: bytes) -> int:
    """0 for other formats. Merely opening a WebP sets aside memory for all its pixels."""

    def bits(byte: int, skip: int, count: int) -> int:
        return int.from_bytes(data[byte : byte + 4], "little") >> skip & (1 << count) - 1

    return {
        b"WEBPVP8 ": bits(26, 0, 14) * bits(28, 0, 14),
        b"WEBPVP8L": (bits(21, 0, 14) + 1) * (bits(21, 14, 14) + 1),
        b"WEBPVP8X": (bits(24, 0, 24) + 1) * (bits(27, 0, 24) + 1),
    }.get(data[8:16], 0)


def _turn(image: Image.Image) -> Image.Transpose | None:
    """What sets it upright. Pillow does that itself for a TIFF, and libheif for a HEIC."""
    if image.format in ("TIFF", "HEIF"):
        return None
    # Pillow gives up at the first damaged entry. A browser reads this one and no other.
    exif = image.info.get("exif")
    exif = exif.removeprefix(b"Exif\0\0") if isinstance(exif, bytes) else b""
    order = "<" if exif[:2] == b"II" else ">"
    with suppress(struct.error):
        (start,) = struct.unpack_from(f"{order}I", exif, 4)
        (count,) = struct.unpack_from(f"{order}H", exif, start)
        for entry in range(count):
            tag, value = struct.unpack_from(f"{order}H6xH", exif, start + 2 + 12 * entry)
            if tag == ExifTags.Base.Orientation:
                return TURNS.get(value)
    return None


def _load(image: Image.Image, data: bytes, at_least: int | None) -> Image.Image:
    if at_least:
        image.draft("RGB", (at_least, at_least))
    if image.info.get("default_image"):  # an APNG's stand-in for viewers that cannot animate
        image.seek(1)
    try:
        image.load()
    except (OSError, SyntaxError):
        if not cut_images.may_be_cut(data, image.format):
            raise
    else:
        return to_rgb(image)
    image.close()
    return cut_images.decode_cut(data, image.format)
