"""Approximate neighbours: faiss's inverted lists of RaBitQ codes, a bit for each dimension.

Unlike its fast-scan lists, which are no quicker here, faiss can search these where they lie.
"""

import math
import mmap

import faiss
import numpy as np
from numpy.typing import NDArray

from modeling.engine import Floats, Ints
from retrieval.vectors import Vectors

SAMPLES_PER_LIST = 32
ROUNDS = 6
ROWS_AT_ONCE = 16_384


def build_neighbours(vectors: Vectors) -> bytes:
    lists = round(2 * math.sqrt(len(vectors)))
    sample = vectors[:: max(1, len(vectors) // (SAMPLES_PER_LIST * lists))]
    index = faiss.index_factory(vectors.width, f"IVF{lists},RaBitQ", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid = ROUNDS, 1
    index.train(sample)
    for start in range(0, len(vectors), ROWS_AT_ONCE):
        index.add(vectors[start : start + ROWS_AT_ONCE])
    return bytes(faiss.serialize_index(index))


class Neighbours:
    def __init__(self, data: bytes | mmap.mmap) -> None:
        self._data = np.frombuffer(data, np.uint8)  # faiss only points into it
        reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(self._data), len(self._data))
        self._index = faiss.read_index(reader)

    def nearest(
        self, query: Floats, lists: int, depth: int, admitted: NDArray[np.bool_] | None = None
    ) -> tuple[Ints, Floats]:
        """Up to `depth` rows for one query, and estimates of their inner products with it."""
        options = faiss.SearchParametersIVF()
        if admitted is not None:
            bitmap = np.packbits(admitted, bitorder="little")
            options.sel = selector = faiss.IDSelectorBitmap(bitmap)  # noqa: F841 (keeps it alive)
            lists = math.ceil(lists * len(admitted) / max(1, int(np.count_nonzero(admitted))))
        while True:
            options.nprobe = min(lists, self._index.nlist)
            (products,), (rows,) = self._index.search(query, depth, params=options)
            if rows[-1] >= 0:
                return rows, products
            if lists >= self._index.nlist:
                return rows[rows >= 0], products[rows >= 0]  # faiss pads with -1
            lists *= 4
