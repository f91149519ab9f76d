"""Mask the personal numbers in an image's writing, which OCR may have cut into several boxes."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from corpus.personal_numbers import (
    CANDIDATE_HEADER,
    PHONE_HEADER,
    Kind,
    Number,
    find_numbers,
    is_surely_id,
)
from corpus.privacy import MASK
from corpus.records import Line

MIN_PIECE = 3
# OCR runs a table's narrow cells together: a row's number, a mobile number, a score.
MOBILE_WITH_NEIGHBOURS = re.compile(
    r"(?<!\d)(?=\d{12,30}(?!\d))(?:\d{0,3}1[3-9]\d{9}\d*|\d*1[3-9]\d{9})(?!\d)"
)

Place = tuple[int, int]
"""A line's number, and a character's in that line."""


class MaskedLine(NamedTuple):
    text: str
    box: tuple[float, float, float, float]
    numbers: list[Kind]
    """The kinds that it showed."""


def mask_lines(lines: Sequence[Line]) -> list[MaskedLine]:
    texts = [list(line.text) for line in lines]
    kinds: list[set[Kind]] = [set() for _ in lines]
    for kind, places in _numbers(lines):
        for line, character in places:
            texts[line][character] = MASK
            kinds[line].add(kind)
    return [
        MaskedLine("".join(text), line.box, sorted(shown))
        for line, text, shown in zip(lines, texts, kinds, strict=True)
    ]


class _Reading:
    """Some lines as one text, each after its separator."""

    def __init__(self, lines: Sequence[Line], parts: Sequence[tuple[str, int]]) -> None:
        self.text = "".join(separator + lines[line].text for separator, line in parts)
        self._places: list[Place | None] = []
        for separator, line in parts:
            self._places += [None] * len(separator)
            self._places += ((line, at) for at in range(len(lines[line].text)))

    def places(self, number: Number) -> list[Place]:
        return list(filter(None, self._places[number.start : number.end]))


def _numbers(lines: Sequence[Line]) -> Iterator[tuple[Kind, list[Place]]]:
    rows = _rows(lines)
    as_read = _Reading(lines, [("\n", line) for line in range(len(lines))])
    by_rows = _Reading(lines, [part for row in rows for part in _spaced(lines, row)])
    for reading in (as_read, by_rows):
        yield from ((number.kind, reading.places(number)) for number in find_numbers(reading.text))
    merged = list(MOBILE_WITH_NEIGHBOURS.finditer(as_read.text))
    if len(merged) > 1 and PHONE_HEADER.search(as_read.text):
        yield from (("mobile", as_read.places(Number("mobile", *run.span()))) for run in merged)
    has_header = bool(CANDIDATE_HEADER.search(as_read.text))
    for first, second in _neighbours(lines, rows):
        pair = _Reading(lines, [("", first), ("", second)])
        seam = len(lines[first].text)
        for number in find_numbers(pair.text):
            # Two cells of a table can add up to a number by chance, as 13 and 202301234 do.
            is_likely = {
                "resident ID": is_surely_id(pair.text[number.start : number.end]),
                "mobile": min(seam, len(pair.text) - seam) >= MIN_PIECE,
                "candidate": has_header,
            }
            if number.start < seam < number.end and is_likely[number.kind]:
                yield number.kind, pair.places(number)


def _rows(lines: Sequence[Line]) -> list[list[int]]:
    """From the top, and each from the left."""
    middles = [(line.box[1] + line.box[3]) / 2 for line in lines]
    rows: list[list[int]] = []
    for line in sorted(range(len(lines)), key=middles.__getitem__):
        if rows and lines[line].box[1] < middles[rows[-1][0]]:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda line: lines[line].box[0]) for row in rows]


def _spaced(lines: Sequence[Line], row: list[int]) -> Iterator[tuple[str, int]]:
    """Boxes that are less than half a character apart are one word."""
    yield "\n", row[0]
    for before, line in pairwise(row):
        text, (left, _, right, _) = lines[before]
        is_close = (lines[line].box[0] - right) * len(text) < (right - left) / 2
        yield "" if is_close else " ", line


def _neighbours(lines: Sequence[Line], rows: list[list[int]]) -> Iterator[tuple[int, int]]:
    """Where a number may go on: in the next box, or below in a narrow cell."""
    yield from pairwise(line for row in rows for line in row)
    for number, row in enumerate(rows):
        lower = [line for below in rows[number + 1 : number + 3] for line in below]
        for line in (line for line in row if lines[line].text[-1:].isdigit()):
            left, top, right, bottom = lines[line].box
            for other in lower:
                box = lines[other].box
                if box[0] < right and left < box[2] and box[1] - bottom < bottom - top:
                    yield line, other
