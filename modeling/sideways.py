"""Read a list that was scanned or photographed on its side, so that its numbers are screened."""

from collections.abc import Callable, Iterable

from PIL import Image

from corpus.records import Line

MIN_DIGITS = 5
MIN_TALLNESS = 2


def read(image: Image.Image, read_lines: Callable[[Image.Image], list[Line]]) -> list[Line]:
    """Boxes are those of the turned page, since masking follows its rows."""
    lines = read_lines(image)
    if not _is_on_its_side(lines, *image.size):
        return lines
    # Upside down, a line loses characters, so the fuller reading is the upright one.
    return max((read_lines(image.rotate(angle, expand=True)) for angle in (90, -90)), key=_length)


def _is_on_its_side(lines: list[Line], width: int, height: int) -> bool:
    """Chinese may run down an upright page, but long numbers hardly do."""
    tall = [
        line
        for line in lines
        for left, top, right, bottom in [line.box]
        if (bottom - top) * height > MIN_TALLNESS * (right - left) * width
    ]
    has_number = any(sum(map(str.isdigit, line.text)) >= MIN_DIGITS for line in tall)
    return has_number and 2 * _length(tall) > _length(lines)


def _length(lines: Iterable[Line]) -> int:
    return sum(len(line.text.replace(" ", "")) for line in lines)
