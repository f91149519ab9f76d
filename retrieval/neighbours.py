"""Approximate neighbours among several galleries: faiss's inverted lists of 4-bit PQ codes."""

import math
import mmap
from collections.abc import Sequence

import faiss
import numpy as np
from numpy.typing import NDArray

from modeling.engine import Floats, Ints
from retrieval.vectors import Vectors

DROPPED_VARIANCE = 0.07
LISTS_PER_ROOT = 6
SAMPLES_PER_LIST, ROUNDS = 24, 8
CENTROIDS_TRIED, CENTROIDS_PER_LIST = 8, 1.5
"""Of those that their codes put first, so many are compared exactly: in adding, and in search."""
CODEBOOK_SAMPLES = 2048
ROWS_AT_ONCE = 16_384


def build_neighbours(parts: Sequence[Vectors]) -> bytes:
    """Only the codes, a sample and ROWS_AT_ONCE vectors are ever in memory."""
    rows = sum(map(len, parts))
    lists = round(LISTS_PER_ROOT * math.sqrt(rows))
    step = max(1, rows // (SAMPLES_PER_LIST * lists))
    sample = np.concatenate([part[::step] for part in parts])
    axes = _main_axes(sample)
    sample, width = sample @ axes.T, len(axes)
    means = faiss.Kmeans(width, lists, niter=ROUNDS, spherical=True, min_points_per_centroid=1)
    means.train(sample)
    # The centroids are coded too: finding the nearest of them would be most of a search.
    codes = f"PQ{width // math.gcd(width, 2)}x4fs"
    index = faiss.index_factory(
        width, f"IVF{lists}({codes},RFlat),{codes}", faiss.METRIC_INNER_PRODUCT
    )
    centroids = faiss.downcast_index(index.quantizer)
    coded = faiss.downcast_index(centroids.base_index)
    index.pq.cp.min_points_per_centroid = coded.pq.cp.min_points_per_centroid = 1
    centroids.k_factor = CENTROIDS_TRIED
    centroids.train(means.centroids)
    centroids.add(means.centroids)
    index.quantizer_trains_alone = 0
    index.train(sample[:: max(1, len(sample) // CODEBOOK_SAMPLES)])
    for part in parts:
        for start in range(0, len(part), ROWS_AT_ONCE):
            index.add(part[start : start + ROWS_AT_ONCE] @ axes.T)
    centroids.k_factor = CENTROIDS_PER_LIST
    turn = faiss.LinearTransform(axes.shape[1], width, False)
    faiss.copy_array_to_vector(axes.ravel(), turn.A)
    turn.is_trained = True
    return bytes(faiss.serialize_index(faiss.IndexPreTransform(turn, index)))


def _main_axes(sample: Floats) -> Floats:
    """Those that hold nearly all the variance, turned so that each code gets an equal share."""
    variances, axes = np.linalg.eigh(sample.T @ sample)
    dropped = np.count_nonzero(variances.cumsum() <= DROPPED_VARIANCE * variances.sum())
    kept = axes[:, dropped - dropped % 16 :]
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(kept.shape[1],) * 2))[0]
    return np.ascontiguousarray(turn @ kept.T, np.float32)


class Neighbours:
    def __init__(self, data: bytes | mmap.mmap) -> None:
        self._stored = stored = np.frombuffer(data, np.uint8)  # faiss points into it
        whole = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(stored), len(stored)))
        # Apart, the two are quicker to call; `whole` owns the index.
        self._whole, self._index = whole, faiss.downcast_index(whole.index)
        turn = faiss.downcast_VectorTransform(whole.chain.at(0))
        self._axes = faiss.vector_to_array(turn.A).reshape(turn.d_out, turn.d_in)

    def __len__(self) -> int:
        return int(self._index.ntotal)

    def nearest(
        self, query: Floats, lists: int, depth: int, admitted: NDArray[np.bool_] | None = None
    ) -> tuple[Ints, Floats]:
        """Up to `depth` rows for one query, and estimates of their inner products with it."""
        query, options = query @ self._axes.T, faiss.SearchParametersIVF()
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
