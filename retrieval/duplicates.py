"""Tell that two hits show one picture: resized, recompressed, brightened or slightly cropped."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from corpus.words import fold
from modeling.engine import Floats, normalise

SIDE = 12
MIN_LAYOUT, MIN_LOOK = 0.93, 0.8
MIN_LOOK_WITHOUT_OCR = 0.97  # two certificates from one template reach 0.9
MAX_UNREAD = 0.1
MAX_ORIGINALS = 1000
"""Each hit is compared with every one of them."""


class Look:
    def __init__(self, miniature: bytes, vector: Floats, writing: str | None) -> None:
        grey = np.frombuffer(miniature, np.uint8).astype(np.float32)
        self.layout = normalise(grey[None] - grey.mean())[0]
        self.vector = vector
        self.writing = writing

    @cached_property
    def lines(self) -> list[str]:
        return ["".join(filter(str.isalnum, line)) for line in fold(self.writing or "").split("\n")]


def miniatures(signatures: Sequence[bytes]) -> list[bytes]:
    """Coarser than a signature's, so that they forgive a crop."""
    from corpus.copies import GREY_SIDE, SIGNATURE  # a search by text needs no Pillow

    grey, step = np.frombuffer(b"".join(signatures), SIGNATURE)["grey"], GREY_SIDE // SIDE
    means = grey.reshape(-1, SIDE, step, SIDE, step).mean(axis=(2, 4))
    return [one.tobytes() for one in means.astype(np.uint8)]


class Originals:
    """The distinct pictures so far, each at its place among the hits."""

    def __init__(self, room: int) -> None:
        self._layouts = np.zeros((min(room, MAX_ORIGINALS), SIDE**2), np.float32)
        self._looks: dict[int, Look] = {}

    def add(self, place: int, look: Look) -> None:
        if place < len(self._layouts):
            self._layouts[place], self._looks[place] = look.layout, look

    def place_of(self, look: Look) -> int | None:
        """The layout and the model's vector must both agree."""
        alike = np.flatnonzero(self._layouts @ look.layout >= MIN_LAYOUT).tolist()
        return next((place for place in alike if _is_copy(look, self._looks[place])), None)


def _is_copy(one: Look, other: Look) -> bool:
    look = float(one.vector @ other.vector)
    if one.writing is None or other.writing is None:
        return look >= MIN_LOOK_WITHOUT_OCR
    return look >= MIN_LOOK and _says_the_same(one.lines, other.lines)


def _says_the_same(one: list[str], other: list[str]) -> bool:
    """A poor copy loses a small line, but another name or number is another picture."""
    if (whole := "".join(one)) == "".join(other):
        return True
    less, more = sorted((set(one), set(other)), key=len)
    if not less <= more:
        return False
    unread = "".join(more - less)
    return len(unread) <= MAX_UNREAD * len(whole) and not any(map(str.isnumeric, unread))
