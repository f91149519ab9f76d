"""Outline the lines on a map of writing, and cut them out of the image.

PaddleOCR does this for ordinary images, but its coordinates have only 16 bits.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from modeling.tiles import Map

# The values that PaddleOCR uses.
MIN_PIXEL_SCORE, MIN_LINE_SCORE = 0.3, 0.6
MIN_CORE_SIDE = 3
GROWTH = 1.5
UPRIGHT_RATIO = 1.5
# The recogniser squeezes a line that is over 66 times as long as it is high.
MAX_PIECE_RATIO = 60


def find_lines(writing: Map, size: tuple[int, int]) -> list[NDArray[Any]]:
    """Each line's corners in an image of this size, clockwise from the top left."""
    import cv2

    cores = np.ascontiguousarray(writing > 255 * MIN_PIXEL_SCORE).view(np.uint8)
    lines = []
    for contour in cv2.findContours(cores, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        centre, (one, other), angle = core = cv2.minAreaRect(contour)
        if min(one, other) < MIN_CORE_SIDE or _score(writing, core) < MIN_LINE_SCORE:
            continue
        growth = GROWTH * one * other / (one + other)
        corners = cv2.boxPoints((centre, (one + growth, other + growth), angle))
        scaled = _clockwise(corners) * np.divide(size, writing.shape[::-1])
        lines.append(scaled.round().clip(0, size))
    return lines


def in_reading_order(lines: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """By the middle of the first character: a headline's outline reaches over the line above."""

    def thickness(corners: NDArray[Any]) -> float:
        return min(math.dist(corners[0], corners[1]), math.dist(corners[0], corners[3]))

    def level(corners: NDArray[Any]) -> float:
        return float(corners[0, 1]) + thickness(corners) / 2

    rows: list[list[NDArray[Any]]] = []
    for line in sorted(lines, key=level):
        if rows and level(line) - level(rows[-1][0]) < min(map(thickness, (line, rows[-1][0]))) / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [line for row in rows for line in sorted(row, key=lambda corners: corners[0, 0])]


def cut_out(image: Image.Image, corners: NDArray[Any]) -> Iterator[Image.Image]:
    """The line laid level, and if it is very long, in pieces that part between characters."""
    top_left, top_right, _, bottom_left = corners
    width, height = (max(1, round(math.dist(top_left, end))) for end in (top_right, bottom_left))
    quad = corners[[0, 3, 2, 1]].ravel().tolist()
    line = image.transform((width, height), Image.Transform.QUAD, quad, Image.Resampling.BICUBIC)
    if height >= UPRIGHT_RATIO * width:
        line = line.transpose(Image.Transpose.ROTATE_90)
    start, longest = 0, MAX_PIECE_RATIO * line.height
    while line.width - start > longest:
        stretch = line.crop((start + longest // 2, 0, start + longest * 3 // 4, line.height))
        ink = np.asarray(stretch.convert("L")).std(axis=0)
        gaps = np.convolve(ink, np.ones(line.height // 6 + 1), "valid")
        end = start + longest // 2 + int(gaps.argmin()) + line.height // 12
        yield line.crop((start, 0, end, line.height))
        start = end
    yield line.crop((start, 0, line.width, line.height))


def _score(writing: Map, core: Any) -> float:
    import cv2

    corners = cv2.boxPoints(core).round().astype(np.int32)
    (left, top), (right, bottom) = corners.min(axis=0).clip(0), corners.max(axis=0) + 1
    around = writing[top:bottom, left:right]
    inside = np.zeros(around.shape, np.uint8)
    cv2.fillPoly(inside, [corners - (left, top)], (1,))
    return float(around[inside > 0].mean()) / 255


def _clockwise(corners: NDArray[Any]) -> NDArray[Any]:
    sides = np.split(corners[np.argsort(corners[:, 0])], 2)
    left, right = (side[np.argsort(side[:, 1])] for side in sides)
    return np.array([left[0], right[0], right[1], left[1]])
