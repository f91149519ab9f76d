"""Texts or images as arrays, a row each: frozen features going into a model, or its output.

Videos take the form of images, and sounds that of images without writing.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from modeling import terms as lexical
from modeling.engine import Floats, Ints
from modeling.terms import Terms

Modality = Literal["text", "image"]


@dataclass(frozen=True)
class Items:
    vectors: Floats
    terms: Terms
    """Of the text, or of the writing in the image: counts going in, weights coming out."""
    hubness: Floats
    """How much better than most the item scores against anything at all."""
    writing: Floats | None = None
    """For images only: the vector of the writing in each, which counts where there are terms."""
    frames: Floats | None = None
    """For the features of videos only: a matrix for each, with a row for each of its frames."""
    sound: Floats | None = None
    """Likewise, where there is an audio encoder: each one's sound track; zero if it is silent."""

    @classmethod
    def features(cls, vectors: Floats, counts: Terms, writing: Floats | None = None) -> "Items":
        return cls(vectors, counts, np.zeros(len(vectors), np.float32), writing)

    @classmethod
    def clips(cls, vectors: Floats, frames: Floats | None = None) -> "Items":
        no_terms, hubness = lexical.from_counts([{}] * len(vectors)), np.zeros(len(vectors))
        return cls(vectors, no_terms, hubness.astype(np.float32), np.zeros_like(vectors), frames)

    @classmethod
    def join(cls, parts: Sequence["Items"]) -> "Items":
        writing = [part.writing for part in parts if part.writing is not None]
        frames = [part.frames for part in parts if part.frames is not None]
        sound = [part.sound for part in parts if part.sound is not None]
        return cls(
            np.concatenate([part.vectors for part in parts]),
            lexical.stack([part.terms for part in parts]),
            np.concatenate([part.hubness for part in parts]),
            np.concatenate(writing) if writing else None,
            np.concatenate(frames) if frames else None,
            np.concatenate(sound) if sound else None,
        )

    @classmethod
    def from_table(cls, table: pa.Table) -> "Items":
        vectors, writing, frames, sound = (
            to_matrix(table[name].combine_chunks()) if name in table.schema.names else None
            for name in ("vector", "writing", "frames", "sound")
        )
        assert vectors is not None
        if frames is not None:
            width = vectors.shape[1]
            frames = frames.reshape(len(frames), frames.shape[1] // width, width)
        terms = lexical.from_lists(table["terms"], table["weights"])
        return cls(vectors, terms, table["hubness"].to_numpy(), writing, frames, sound)

    def to_table(self) -> pa.Table:
        ids, weights = lexical.to_lists(self.terms)
        columns = {"vector": to_column(self.vectors), "terms": ids, "weights": weights}
        optional = {"writing": self.writing, "frames": self.frames, "sound": self.sound}
        columns |= {name: to_column(rows) for name, rows in optional.items() if rows is not None}
        return pa.table(columns | {"hubness": self.hubness})

    @property
    def modality(self) -> Modality:
        return "text" if self.writing is None else "image"

    @property
    def term_counts(self) -> Floats:
        return np.asarray(np.diff(self.terms.indptr), np.float32)

    @property
    def has_terms(self) -> NDArray[np.bool_]:
        return self.term_counts > 0

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Ints | slice) -> "Items":
        rows = np.arange(len(self))[rows]
        optional = (
            None if one is None else one[rows] for one in (self.writing, self.frames, self.sound)
        )
        return Items(self.vectors[rows], self.terms[rows], self.hubness[rows], *optional)


class Gatherer:
    """Collects the rows for some keys out of several shards' items."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self._missing = set(keys)
        self._found: list[str] = []
        self._parts: list[Items] = []

    def take(self, keys: Sequence[str], items: Items) -> None:
        new = [key for key in keys if key in self._missing]
        self._missing.difference_update(new)
        self._found += new
        self._parts.append(items[rows_of(new, keys)])

    def items(self) -> Items:
        return Items.join(self._parts)[rows_of(self._keys, self._found)]


def numbered(keys: Iterable[str]) -> dict[str, int]:
    return {key: row for row, key in enumerate(keys)}


def rows_of(wanted: Iterable[str], keys: Iterable[str]) -> Ints:
    return np.fromiter(map(numbered(keys).__getitem__, wanted), np.int64)


def to_column(matrix: Floats) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), math.prod(matrix.shape[1:]))


def to_matrix(column: pa.Array) -> Floats:
    return np.asarray(column.flatten().to_numpy().reshape(-1, column.type.list_size), np.float32)
