"""What we assume of faiss, at the fewest rows that get inverted lists."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from modeling.engine import normalise
from retrieval.gallery import MIN_APPROXIMATE_ROWS as ROWS
from retrieval.neighbours import Neighbours, build_neighbours
from retrieval.vectors import Vectors, vector_columns

RANDOM = np.random.default_rng(0)
SPREAD = normalise(RANDOM.normal(size=(ROWS, 33)).astype(np.float32))
CORPORA = {
    "spread": SPREAD,
    "three distinct": SPREAD[np.arange(ROWS) % 3],
    "all alike": SPREAD[np.zeros(ROWS, int)],
    "some zero": SPREAD * (np.arange(ROWS) % 50 > 0)[:, None],
}


@pytest.fixture(scope="module", params=CORPORA)
def neighbours(request):
    table = pa.table(vector_columns("vector", CORPORA[request.param], compress=True))
    return Neighbours(build_neighbours([Vectors(table, "vector")]))


@pytest.mark.parametrize("query", [SPREAD[1], -SPREAD[1]], ids=["own", "far"])
@pytest.mark.parametrize(("every", "depth"), [(1, 10), (1, 500), (7, 10), (7, 200), (100, 50)])
def test_a_search_gives_its_depth_or_all_that_is_admitted_and_no_padding(
    neighbours, query, every, depth
):
    admitted = np.arange(ROWS) % every == 1 % every
    rows, products = neighbours.nearest(query[None], 1, depth, admitted if every > 1 else None)
    assert len(rows) == len(set(rows)) == min(depth, admitted.sum())
    assert set(rows) <= set(np.flatnonzero(admitted))
    assert np.isfinite(products).all()


def test_a_query_of_zeros_is_near_nothing(neighbours):
    rows, products = neighbours.nearest(0 * SPREAD[:1], 1, 10)
    assert (rows >= 0).all() and not products.any()


def test_threads_with_filters_of_their_own_get_what_one_would(neighbours):
    def search(number):
        admitted = np.arange(ROWS) % 4 == number % 4
        return neighbours.nearest(SPREAD[[number]], 8, 30, admitted)[0].tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(search, range(64))) == list(map(search, range(64)))
