"""What an engine that runs a backbone must offer."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from corpus.records import Document

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Window = Sequence[Any]
"""Token ids or, for an engine with a linear embedding layer, words."""


class TokenLayout(Document):
    """The shape of a text encoder's input: prefix, tokens, suffix, then padding up to `length`."""

    prefix: tuple[int, ...]
    suffix: tuple[int, ...]
    pad: int
    length: int
    lower_case: bool

    @property
    def room(self) -> int:
        return self.length - len(self.prefix) - len(self.suffix)

    def pack(self, windows: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
        """Token ids and attention mask, a row for each window."""
        ids = np.full((len(windows), self.length), self.pad, np.int64)
        mask = np.zeros_like(ids)
        for row, window in enumerate(windows):
            tokens = (*self.prefix, *window, *self.suffix)
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        return ids, mask


class Engine(Protocol):
    name: str
    layout: TokenLayout
    batch_size: int

    def tokenise(self, text: str) -> Window:
        """With no special tokens added."""

    def encode_windows(self, windows: Sequence[Window]) -> Floats: ...

    def encode_images(self, images: Sequence[Image.Image]) -> Floats: ...


def normalise(vectors: Floats) -> Floats:
    """Rows of length one; a zero row stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)
