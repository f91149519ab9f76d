"""Lexical weighting: TF-IDF over hashed terms. Documents are the rows of a sparse matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from corpus.words import TERM_IDS
from modeling.engine import Floats, Ints

Terms: TypeAlias = Any  # scipy.sparse.csr_array, which ships no types


def from_counts(documents: Sequence[Mapping[int, int]]) -> Terms:
    ids = pa.array([list(document) for document in documents], pa.list_(pa.int64()))
    counts = pa.array([list(document.values()) for document in documents], pa.list_(pa.float32()))
    return from_lists(pa.chunked_array([ids]), pa.chunked_array([counts]))


def from_lists(ids: pa.ChunkedArray, weights: pa.ChunkedArray) -> Terms:
    lists = ids.combine_chunks()
    starts = np.append(0, np.cumsum(lists.value_lengths().to_numpy(), dtype=np.int64))
    values = weights.combine_chunks().flatten().to_numpy().astype(np.float32)
    return sparse.csr_array((values, lists.flatten().to_numpy(), starts), (len(lists), TERM_IDS))


def to_lists(terms: Terms) -> tuple[pa.Array, pa.Array]:
    starts = pa.array(terms.indptr, pa.int64())
    ids, weights = pa.array(terms.indices, pa.int64()), pa.array(terms.data, pa.float32())
    return pa.LargeListArray.from_arrays(starts, ids), pa.LargeListArray.from_arrays(
        starts, weights
    )


def stack(parts: Sequence[Terms]) -> Terms:
    return sparse.vstack(parts, format="csr")


def cosines(left: Terms, right: Terms) -> Floats:
    """Of every row with every row, for weighted documents."""
    vocabulary = np.unique(min(left.indices, right.indices, key=len))
    product = within(vocabulary, left) @ within(vocabulary, right).T
    return np.asarray(product.toarray(), np.float32)


def within(vocabulary: Ints, terms: Terms) -> Terms:
    """The documents with a column for each term of a sorted vocabulary, and no others."""
    columns, is_known = _look_up(vocabulary, terms.indices)
    starts = np.append(0, np.cumsum(is_known))[terms.indptr]
    shape = (terms.shape[0], len(vocabulary))
    return sparse.csr_array((terms.data[is_known], columns[is_known], starts), shape)


@dataclass(frozen=True)
class Idf:
    ids: Ints
    values: Floats
    """One for each id, and a last, highest one for terms that were never seen."""

    @classmethod
    def fit(cls, counts: Terms) -> "Idf":
        ids, frequencies = np.unique(counts.indices, return_counts=True)
        documents = np.count_nonzero(np.diff(counts.indptr))
        # Squared, since a name that two documents share says far more than many common words.
        values = (1 + np.log((1 + documents) / (1 + np.append(frequencies, 0)))) ** 2
        return cls(ids.astype(np.int64), values.astype(np.float32))

    def weigh(self, counts: Terms) -> Terms:
        """Rows of length one, so that a product is a cosine."""
        places, is_known = _look_up(self.ids, counts.indices)
        weights = (1 + np.log(counts.data)) * self.values[np.where(is_known, places, -1)]
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        lengths = np.sqrt(np.bincount(rows, weights**2))
        scaled = (weights / lengths[rows]).astype(np.float32)
        return sparse.csr_array((scaled, counts.indices, counts.indptr), counts.shape)


def _look_up(vocabulary: Ints, ids: Ints) -> tuple[Any, Any]:
    places = np.searchsorted(vocabulary, ids)
    is_known = places < len(vocabulary)
    is_known[is_known] = vocabulary[places[is_known]] == ids[is_known]
    return places, is_known
