"""The lexical index: for each term, the rows that hold it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from scipy import sparse

from modeling.engine import Ints
from modeling.terms import Terms, within


@dataclass(frozen=True)
class LexicalIndex:
    vocabulary: Ints
    postings: Any
    """Sparse, with a row for each term of the vocabulary and a column for each document."""

    @classmethod
    def build(cls, documents: Terms) -> "LexicalIndex":
        vocabulary = np.unique(documents.indices).astype(np.int64)
        return cls(vocabulary, within(vocabulary, documents).T.tocsr())

    @classmethod
    def from_bytes(cls, data: bytes, documents: int) -> "LexicalIndex":
        arrays = safetensors.numpy.load(data)
        parts = (arrays["weights"], arrays["rows"], arrays["starts"])
        shape = (len(arrays["vocabulary"]), documents)
        return cls(arrays["vocabulary"], sparse.csr_array(parts, shape))

    def to_bytes(self) -> bytes:
        postings = self.postings
        arrays = {"weights": postings.data, "rows": postings.indices, "starts": postings.indptr}
        return safetensors.numpy.save(arrays | {"vocabulary": self.vocabulary})

    def best(self, query: Terms, admitted: NDArray[np.bool_], depth: int) -> Ints:
        """The admitted rows nearest to one query, of those that share a term with it."""
        shared = within(self.vocabulary, query) @ self.postings
        rows = shared.indices[np.argsort(-shared.data, kind="stable")]
        return np.asarray(rows[admitted[rows]][:depth], np.int64)
