"""Paints the shapes that drawings.toml and layouts.toml are written in."""

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from PIL import Image, ImageDraw, ImageOps

# Pillow does not anti-alias shapes, so they are painted large and then scaled down.
SUPERSAMPLING = 3


@dataclass(frozen=True)
class Shape:
    """One of `oval`, `box` or `path`, its paint, and where copies of it go. Units are pixels."""

    oval: Sequence[float] = ()  # centre x, y, then one radius or two
    box: Sequence[float] = ()  # left, top, right, bottom
    path: Sequence[float] = ()  # x, y, x, y, ...
    arc: Sequence[int] = (0, 360)  # the part of an oval, in degrees clockwise from the right
    radius: float = 0  # of a box's corners
    smooth: bool = False  # rounds off a path's corners
    fill: str = ""
    fade: str = ""  # the fill turns into this colour towards the bottom
    stroke: str = ""
    width: float = 2
    spin: Sequence[int] = (1, 0, 0)  # count, then the x, y to turn about
    row: Sequence[int] = (1, 0, 0)  # count, then the x, y step
    at: Sequence[float] = (0, 0)  # one x, y offset for each copy

    def outline(self) -> list[complex]:
        """Points are complex numbers, which makes moving a sum and turning a product."""
        if self.oval:
            x, y, *radii = self.oval
            return _arc(complex(x, y), radii[0], radii[-1], *self.arc)
        if self.box:
            left, top, right, bottom = self.box
            r = self.radius
            xs, ys = (right - r, left + r, left + r, right - r), (bottom - r, top + r)
            points = []
            for corner, x in enumerate(xs):
                points += _arc(complex(x, ys[corner // 2]), r, r, 90 * corner, 90 * corner + 90)
            return [*points, points[0]]
        points = _points(self.path)
        for _ in range(4 if self.smooth else 0):  # Chaikin's corner cutting
            cuts = [a + (b - a) * share for a, b in pairwise(points) for share in (0.25, 0.75)]
            points = [points[0], *cuts, points[-1]]
        return points

    def copies(self) -> list[list[complex]]:
        outline = self.outline()
        pivot, step = complex(*self.spin[1:]), complex(*self.row[1:])
        turns = [cmath.rect(1, math.tau * n / self.spin[0]) for n in range(self.spin[0])]
        shifts = [offset + step * n for offset in _points(self.at) for n in range(self.row[0])]
        return [
            [(point - pivot) * turn + pivot + shift for point in outline]
            for shift in shifts
            for turn in turns
        ]


def paint(picture: Mapping[str, Any], palette: Mapping[str, str]) -> Image.Image:
    """Paint a table's `shapes`, back to front. A colour is a name in `palette` or a CSS colour."""
    width, height = picture["size"]
    image = Image.new("RGB", (width * SUPERSAMPLING, height * SUPERSAMPLING), "white")
    draw = ImageDraw.Draw(image, "RGBA")
    for shape in (Shape(**fields) for fields in picture["shapes"]):
        fill, fade, stroke = (palette.get(c, c) for c in (shape.fill, shape.fade, shape.stroke))
        for copy in shape.copies():
            points = [(point.real * SUPERSAMPLING, point.imag * SUPERSAMPLING) for point in copy]
            if fade:
                _fill_fading(image, points, fill, fade)
            elif fill:
                draw.polygon(points, fill)
            if stroke:
                thickness = round(shape.width * SUPERSAMPLING)
                draw.line(points, stroke, thickness)
                for point in points:  # round joints and ends
                    draw.circle(point, (thickness - 1) / 2, stroke)
    return image.resize((width, height), Image.Resampling.LANCZOS)


def _fill_fading(image: Image.Image, points: list[tuple[float, float]], top: str, end: str) -> None:
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).polygon(points, 255)
    bounds = mask.getbbox()
    mask = mask.crop(bounds)
    gradient = ImageOps.colorize(Image.linear_gradient("L").resize(mask.size), top, end)
    image.paste(gradient, bounds, mask)


def _arc(centre: complex, rx: float, ry: float, start: int, end: int) -> list[complex]:
    angles = map(math.radians, [*range(start, end, 2), end])
    return [centre + complex(rx * math.cos(angle), ry * math.sin(angle)) for angle in angles]


def _points(numbers: Sequence[float]) -> list[complex]:
    return [complex(x, y) for x, y in zip(numbers[::2], numbers[1::2], strict=True)]
