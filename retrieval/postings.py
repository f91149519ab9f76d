"""The lexical index: for each term, the rows that hold it and its weight in each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from corpus.mapping import as_array
from corpus.words import TERM_IDS
from modeling.engine import Floats, Ints
from modeling.terms import Terms, within


def postings_table(terms: pa.ChunkedArray, weights: pa.ChunkedArray) -> pa.Table:
    """From a list of each for every row."""
    ids = pc.list_flatten(terms)
    vocabulary = np.sort(ids.unique())  # by hashing, many times faster than sorting them all
    columns = as_array(pc.index_in(ids, pa.array(vocabulary)))
    edges = np.append(0, np.cumsum(as_array(pc.list_value_length(terms)))).astype(np.int32)
    parts = (as_array(weights), columns, edges)
    postings = sparse.csr_array(parts, (len(terms), len(vocabulary))).T.tocsr()
    starts = pa.array(postings.indptr, pa.int32())
    return pa.table(
        {
            "term": vocabulary,
            "rows": pa.ListArray.from_arrays(starts, pa.array(postings.indices, pa.int32())),
            "weights": pa.ListArray.from_arrays(starts, pa.array(postings.data, pa.float32())),
        }
    )


class Postings:
    def __init__(self, table: pa.Table, rows: int) -> None:
        self._vocabulary = as_array(table["term"])
        starts = as_array(pa.chunked_array([table["rows"].chunk(0).offsets])) if table else [0]
        parts = (as_array(table["weights"]), as_array(table["rows"]), starts)
        self._matrix = sparse.csr_array(parts, (len(table), rows))

    def overlap(self, query: Terms) -> Floats:
        """Of one query with every row: a row of cosines, and one of the query's share covered."""
        known = within(self._vocabulary, query)
        holders = self._matrix[known.indices].T
        cosines = holders @ known.data
        holders.data[:] = 1
        return np.array([cosines, holders @ known.data**2], np.float32)

    def terms(self, rows: Ints) -> Terms:
        """It reads every posting."""
        own = self._matrix[:, rows].T.tocsr()
        parts = (own.data, self._vocabulary[own.indices], own.indptr)
        return sparse.csr_array(parts, (len(rows), TERM_IDS))
