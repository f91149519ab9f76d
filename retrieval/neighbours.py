"""Approximate neighbours among several galleries: faiss's inverted lists of 4-bit PQ codes."""

import math
import mmap
from collections.abc import Sequence

import faiss
import numpy as np
from numpy.typing import NDArray

from modeling.engine import Floats, Ints
from retrieval.vectors import Vectors

LISTS_PER_ROOT = 4
SAMPLES_PER_LIST, ROUNDS = 24, 5
CODEBOOK_SAMPLES = 2048
ROWS_AT_ONCE = 16_384


def build_neighbours(parts: Sequence[Vectors]) -> bytes:
    """Only the codes, a sample and ROWS_AT_ONCE vectors are ever in memory."""
    rows, width = sum(map(len, parts)), parts[0].width
    lists = round(LISTS_PER_ROOT * math.sqrt(rows))
    step = max(1, rows // (SAMPLES_PER_LIST * lists))
    sample = np.concatenate([part[::step] for part in parts])
    means = faiss.Kmeans(width, lists, niter=ROUNDS, spherical=True, min_points_per_centroid=1)
    means.train(sample)
    # The centroids are coded too: finding the nearest of them would be most of a search.
    codes = f"PQ{width // math.gcd(width, 2)}x4fs"
    index = faiss.index_factory(width, f"IVF{lists}({codes}),{codes}", faiss.METRIC_INNER_PRODUCT)
    centroids = faiss.downcast_index(index.quantizer)
    index.pq.cp.min_points_per_centroid = centroids.pq.cp.min_points_per_centroid = 1
    centroids.train(means.centroids)
    centroids.add(means.centroids)
    index.quantizer_trains_alone = 0
    index.train(sample[:: max(1, len(sample) // CODEBOOK_SAMPLES)])
    for part in parts:
        for start in range(0, len(part), ROWS_AT_ONCE):
            index.add(part[start : start + ROWS_AT_ONCE])
    return bytes(faiss.serialize_index(index))


class Neighbours:
    def __init__(self, data: bytes | mmap.mmap) -> None:
        """faiss copies the codes, a quarter of a byte for each dimension."""
        stored = np.frombuffer(data, np.uint8)
        self._index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(stored), len(stored)))

    def __len__(self) -> int:
        return int(self._index.ntotal)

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
