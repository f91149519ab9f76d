"""Map where a very tall or wide image has writing, one overlapping tile at a time.

The tiles' maps are joined before any line is outlined, so a line is found once and whole,
however many tiles it runs through.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Map = NDArray[np.uint8]
"""For each pixel, how surely it is in the core of a line, from 0 to 255."""

STRIDE = 32  # the detector takes sides that are multiples of this
MAX_BREADTH = 1280
MAX_TILE_LENGTH = 3200
OVERLAP = 768
MARGIN = 96  # this near its edge, a tile shows too little to be trusted


def map_writing(image: Image.Image, detect: Callable[[Image.Image], Map], tile_pixels: int) -> Map:
    """The map of the whole image, on a smaller scale if the image is broad."""
    is_wide = image.width > image.height
    scale = min(1, MAX_BREADTH / min(image.size))
    breadth, length = (max(1, round(n * scale / STRIDE)) * STRIDE for n in sorted(image.size))
    longest = min(MAX_TILE_LENGTH, tile_pixels // breadth // STRIDE * STRIDE)
    joined, filled = np.zeros((length, breadth), np.uint8), 0
    for start, end in spans(length, longest):
        near, far = (at * max(image.size) / length for at in (start, end))
        if is_wide:
            box, size = (near, 0.0, far, float(image.height)), (end - start, breadth)
        else:
            box, size = (0.0, near, float(image.width), far), (breadth, end - start)
        found = detect(image.resize(size, Image.Resampling.BILINEAR, box))
        found = found.T if is_wide else found
        seam = _seam(joined[start:filled], found[: filled - start]) if filled else 0
        joined[start + seam : end], filled = found[seam:], end
    return joined.T if is_wide else joined


def spans(length: int, longest: int) -> list[tuple[int, int]]:
    """The fewest tiles that cover the length, all of one size and no larger than they need be."""
    count = max(1, math.ceil((length - OVERLAP) / (longest - OVERLAP)))
    size = min(length, OVERLAP + math.ceil((length - OVERLAP) / count / STRIDE) * STRIDE)
    starts = (n * (length - size) // max(1, count - 1) for n in range(count))
    return [(start, start + size) for start in starts]


def _seam(earlier: Map, later: Map) -> int:
    """The row at which to change maps: far from writing, as the two never quite agree on that."""
    writing = np.maximum(earlier, later).sum(axis=1, dtype=float)
    nearby = np.convolve(writing, np.bartlett(2 * MARGIN + 1), "valid")
    off_centre = np.abs(np.arange(len(nearby)) - len(nearby) / 2)
    return MARGIN + int(np.lexsort((off_centre, nearby))[0])
