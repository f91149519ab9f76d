import math
import statistics
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from modeling import metrics
from modeling.bootstrap import bootstrap, owning_posts
from modeling.metrics import Direction, recall
from modeling.pairs import Entry
from tests.modeling.features import make_pairs


def slow_figures(scores, matches):
    def order(item):
        score, is_match = item
        if math.isnan(score):
            return (2 if is_match else 0, 0, is_match)
        return (1, -score, is_match)

    rankings = [
        [is_match for _, is_match in sorted(zip(row, own, strict=True), key=order)]
        for row, own in zip(scores.tolist(), matches.tolist(), strict=True)
        if any(own)
    ]
    mean = statistics.mean
    return {
        "queries": len(rankings),
        **{f"r{k}": 100 * mean(any(r[:k]) for r in rankings) for k in (1, 5, 10)},
        **{f"p{k}": 100 * mean(sum(r[:k]) / k for r in rankings) for k in (1, 5, 10)},
        "map": 100
        * mean(mean(sum(r[:n]) / n for n in range(1, len(r) + 1) if r[n - 1]) for r in rankings),
        "median_rank": statistics.median(r.index(True) + 1 for r in rankings),
    }


@given(st.data(), st.tuples(st.integers(1, 9), st.integers(1, 25)), st.integers(1, 60))
def test_every_figure_equals_a_slow_loop_with_ties_and_nans(data, shape, at_once):
    values = st.sampled_from([-math.inf, -1, 0, 0.5, 1, math.inf, math.nan])
    scores = data.draw(arrays(np.float32, shape, elements=values, fill=st.nothing()))
    matches = data.draw(arrays(bool, shape).filter(np.any))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "SCORES_AT_ONCE", at_once)
        found = recall(scores.__getitem__, sparse.csc_array(matches))
    assert found.model_dump() == pytest.approx(slow_figures(scores, matches))


def test_the_whole_table_of_scores_is_never_held(monkeypatch):
    monkeypatch.setattr(metrics, "SCORES_AT_ONCE", 20_000)
    size = 1500
    places = np.arange(size, dtype=np.float32)
    tracemalloc.start()
    found = recall(lambda rows: -abs(places[rows, None] - places), sparse.eye_array(size))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.map == 100
    assert peak < size * size  # a byte for each score


def captioned_posts(posts, captions):
    texts = [f"{row:04}" for row in range(posts * captions)]
    images = texts[:posts]
    entries = [
        Entry(key, "test", True, None, tuple(texts[n * captions : (n + 1) * captions]), (key,))
        for n, key in enumerate(images)
    ]
    source = make_pairs(len(texts))
    return replace(source, entries=entries, image_keys=images, images=source.images[:posts])


def outcomes_where(pairs, is_found):
    """Of a model that ranks some posts' pairs first, and the others' last."""
    scores = (pairs.matches.toarray() * np.where(is_found, 1, -1)).astype(np.float32)
    ways = (scores, pairs.matches), (scores.T, pairs.matches.T)
    return [Direction(table.__getitem__, matches).outcomes() for table, matches in ways]


def test_an_interval_is_that_of_the_posts_however_many_captions_each_has():
    found = []
    for captions in (1, 5):
        pairs = captioned_posts(100, captions)
        outcomes = outcomes_where(pairs, np.arange(100) < 50)
        found.append(
            bootstrap(
                len(pairs.entries), owning_posts(pairs), outcomes, outcomes
            ).metrics.text_to_image["r1"]
        )
    assert found[0] == pytest.approx(found[1])
    assert found[0] == pytest.approx((50 - 9.8, 50 + 9.8), abs=1.5)  # 1.96 binomial deviations


def test_the_gain_is_paired_so_a_steady_one_shows_where_the_intervals_overlap():
    pairs = captioned_posts(100, 2)
    better, worse = (outcomes_where(pairs, np.arange(100) < count) for count in (58, 50))
    found = bootstrap(len(pairs.entries), owning_posts(pairs), better, worse)
    assert found.metrics.mean_recall[0] < found.untrained.mean_recall[1]
    assert found.gain.mean_recall == pytest.approx((8 - 5.3, 8 + 5.3), abs=1.5)
    assert bootstrap(len(pairs.entries), owning_posts(pairs), better, worse) == found


def test_posts_that_share_their_one_text_still_get_intervals():
    pairs = captioned_posts(3, 1)
    pairs = pairs.only([entry._replace(texts=("0000",)) for entry in pairs.entries])
    outcomes = outcomes_where(pairs, np.ones(3, bool))
    assert bootstrap(
        len(pairs.entries), owning_posts(pairs), outcomes, outcomes
    ).metrics.mean_recall == (100, 100)
