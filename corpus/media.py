"""Turn image bytes into what a browser would show."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from corpus.errors import UnreadableError
from corpus.settings import ShardSettings

FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif"}
)
UNREAD_SUFFIXES = frozenset({".heic", ".heif"})
"""Pictures all the same: they are set aside by name and not passed over."""
MAX_BYTES = 64 << 20
MAX_PIXELS = 120_000_000
MAX_JPEG_SIDE = 65_000
JPEG_START, JPEG_SCAN, JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"


def read_file(path: Path) -> bytes:
    """Reads no further than it takes to see that a file is over the limit."""
    try:
        with path.open("rb") as file:
            return file.read(min(path.stat().st_size or MAX_BYTES, MAX_BYTES) + 1)
    except OSError as error:
        raise UnreadableError(error.strerror) from None


def measure(data: bytes) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with _opened(data) as image:
        return image.size


def jpeg_steps(data: bytes) -> list[int] | None:
    """The 64 steps to which a JPEG's brightness was rounded, from the header alone."""
    with _opened(data) as image:
        return getattr(image, "quantization", {}).get(0)


def decode(data: bytes, at_least: int | None = None) -> Image.Image:
    """Upright RGB on white. A JPEG may come smaller, down to `at_least` pixels a side."""
    # Sites serve JPEGs that lack their last bytes; with an end marker they decode.
    is_cut = data.startswith(JPEG_START) and data.rfind(JPEG_END) < data.rfind(JPEG_SCAN)
    with _opened(data + JPEG_END if is_cut else data) as image:
        if at_least:
            image.draft("RGB", (at_least, at_least))
        image.load()
        if is_cut and _ends_in_filler(image):
            raise UnreadableError("the file is cut short")
        return _to_rgb(_upright(image))


def to_shard_jpeg(data: bytes, settings: ShardSettings) -> bytes:
    """The image as shards hold it: a JPEG whose shorter side is at most `image_size`."""
    image = decode(data, at_least=settings.image_size)
    scale = min(settings.image_size / min(image.size), MAX_JPEG_SIDE / max(image.size))
    if scale < 1:
        width, height = (max(1, round(side * scale)) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BICUBIC)
    sink = io.BytesIO()
    image.save(sink, "JPEG", quality=settings.quality, comment=b"")
    return sink.getvalue()


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    if len(data) > MAX_BYTES:
        raise UnreadableError(f"the file is over the limit of {MAX_BYTES >> 20} MB")
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except UnreadableError:
        raise
    except UnidentifiedImageError:
        raise UnreadableError(f"not an image ({', '.join(FORMATS)} are read)") from None
    except Image.DecompressionBombError:
        raise UnreadableError(f"the image is over the limit of {MAX_PIXELS:,} pixels") from None
    except MemoryError:
        raise
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise UnreadableError(f"the image is damaged ({error})") from None


def _ends_in_filler(image: Image.Image) -> bool:
    """Whether the bottom tenth is the flat grey that stands in for missing JPEG data."""
    bottom = image.crop((0, image.height * 9 // 10, image.width, image.height))
    return bool((np.asarray(bottom) == 128).all())


def _upright(image: Image.Image) -> Image.Image:
    with suppress(Exception):  # a browser shows the picture whatever is wrong with its EXIF
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow would clip these to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # transparent pixels may hide anything
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
