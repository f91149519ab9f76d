"""Bring an image of any depth and colour model to 8-bit RGB on white."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from PIL import ExifTags, Image

STRIP_PIXELS = 2_000_000


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "RGB" and not image.has_transparency_data:
        return image
    convert, rgb = _converter(image), Image.new("RGB", image.size, "white")
    for top, strip in strips(image):
        converted = convert(strip)
        rgb.paste(converted, (0, top), converted if converted.mode == "RGBA" else None)
    return rgb


def deep_grey(image: Image.Image) -> NDArray[Any]:
    """Its numbers as the file has them."""
    values = np.asarray(image)
    return (
        values.view(np.uint32) if image.mode == "I" and _number_type(image) == np.uint32 else values
    )


def strips(image: Image.Image) -> Iterator[tuple[int, Image.Image]]:
    """With their top rows. Working on these saves several copies of a large image."""
    rows = max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))


def _converter(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to white
        type = _number_type(image)
        return partial(_from_deep_grey, type=type, levels=_black_and_white(image, type))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):  # a browser, too, does without a damaged profile
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.buildTransform(io.BytesIO(profile), srgb, "CMYK", "RGB").apply
    return lambda strip: strip.convert("RGBA" if strip.has_transparency_data else "RGB")


def _number_type(image: Image.Image) -> DTypeLike:
    """Pillow holds a TIFF's unsigned 32-bit numbers as signed ones."""
    tags = getattr(image, "tag_v2", None)
    is_unsigned = tags and tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 1
    return np.uint32 if is_unsigned else np.float64


def _black_and_white(image: Image.Image, type: DTypeLike) -> tuple[float, float]:
    """32-bit files state no range: take the first usual one that fits, or else their own."""
    if image.mode.startswith("I;16"):
        return 0, 65535
    low, high = np.inf, -np.inf
    for _, strip in strips(image):
        values = np.asarray(strip).astype(type)
        if (known := values[np.isfinite(values)]).size:
            low, high = min(low, float(known.min())), max(high, float(known.max()))
    usual = (white for white in (1, 255, 65535) if low >= 0 and high <= white)
    return (0, white) if (white := next(usual, 0)) else (low, high)


def _from_deep_grey(
    strip: Image.Image, type: DTypeLike, levels: tuple[float, float]
) -> Image.Image:
    (black, white), values = levels, np.asarray(strip).astype(type).astype(float)
    grey = (values - black) * (255 / (white - black or 1))
    grey[np.isnan(values) | (values == strip.info.get("transparency", np.nan))] = 255
    return Image.fromarray(grey.clip(0, 255).round().astype(np.uint8))
