"""Scale an image down as Pillow's bicubic filter does, to the eye, in half its time."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

REACH = 1.75
"""Of the filter, in pixels of the result. From here to its end at 2, it weighs next to nothing."""


def shrink(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """OpenCV only interpolates, so the detail that would turn into moiré is filtered out first."""
    import cv2  # it is slow to load

    cv2.setNumThreads(1)  # the other cores have workers of their own
    if (factor := max(image.size) // (2 * max(size))) > 1:  # which saves copies of a large image
        image = image.reduce(factor)
    taps = _catmull_rom(max(image.size) / max(size))
    smooth = cv2.sepFilter2D(np.asarray(image), -1, taps, taps)
    return Image.fromarray(cv2.resize(smooth, size, interpolation=cv2.INTER_CUBIC))


def _catmull_rom(stretch: float) -> NDArray[np.float32]:
    reach = int(REACH * stretch)
    x = np.abs(np.arange(-reach, reach + 1)) / stretch
    weights = np.where(x < 1, 1.5 * x**3 - 2.5 * x**2 + 1, -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2)
    return np.asarray(weights / weights.sum(), np.float32)
