from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpus.errors import InputError
from modeling.entailment import (
    LABELS,
    Thresholds,
    best_cuts,
    entries_to_fit_on,
    fit_prior,
    fit_thresholds,
    pair_signals,
)
from modeling.model import Model
from modeling.pairs import Entry
from tests.modeling.features import make_pairs


@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(0, 2)), min_size=1, max_size=30))
def test_no_two_thresholds_label_more_pairs_rightly(rows):
    def right(low, high):
        thresholds = Thresholds(
            weights={}, neutral=low, entailment=high, pairs=len(rows), splits=()
        )
        return sum(thresholds.label(value) == LABELS[label] for value, label in rows)

    values, labels = np.array(rows).T
    low, high = best_cuts(values.astype(np.float32), labels)
    assert low <= high
    every = combinations_with_replacement(range(-4, 6), 2)
    assert right(low, high) == max(right(*cuts) for cuts in every)


def test_the_signals_are_those_of_each_pair_in_any_block():
    pairs = make_pairs(300)
    model = Model.fit(pairs.texts, pairs.images)
    scores = model.score(model.embed(pairs.texts), model.embed(pairs.images))
    prior = np.random.default_rng(0).normal(size=pairs.texts.vectors.shape[1])
    expected = [
        (scores[row, row], text @ pairs.images.vectors[row], text @ prior)
        for row, text in enumerate(pairs.texts.vectors)
    ]
    np.testing.assert_allclose(pair_signals(model, prior, pairs), expected, atol=1e-5)


def test_the_prior_learns_what_a_text_alone_says_of_the_label():
    pairs = make_pairs(600)
    hints = pairs.texts.vectors[:, 0]
    labels = np.digitize(hints, np.quantile(hints, [1 / 3, 2 / 3]))
    entries = [e._replace(label=LABELS[n]) for e, n in zip(pairs.entries, labels, strict=True)]
    prior = fit_prior(replace(pairs, entries=entries[:400]))
    assert np.corrcoef(pairs.texts.vectors[400:] @ prior, hints[400:])[0, 1] > 0.9


def labelled(split, count, labels=LABELS):
    texts = tuple(map(str, range(count)))
    return [Entry(split + label, split, True, label, texts, ("image",)) for label in labels]


def test_labels_that_no_single_signal_parts_are_parted_by_their_weighted_sum():
    labels, noise = np.repeat(range(3), 20), np.random.default_rng(0).normal(size=60)
    signals = np.column_stack([noise, 0.1 * labels - noise, np.full(60, 0.7)])
    thresholds = fit_thresholds(signals, labelled("train", 20))
    assert list(thresholds.weights.values()) == pytest.approx([10, 10, 0], abs=0.1)
    found = map(thresholds.label, thresholds.similarities(signals))
    assert list(map(LABELS.index, found)) == labels.tolist()


@pytest.mark.parametrize(
    ("validation", "expected"),
    [
        (labelled("val", 34), [{"train"}, {"val"}]),
        (labelled("val", 33), [{"train", "val"}] * 2),
        (labelled("val", 99, LABELS[1:]), [{"train", "val"}] * 2),
    ],
)
def test_validation_pairs_alone_are_used_where_they_will_do(validation, expected):
    entries = [*labelled("train", 5), *validation, *labelled("test", 500)]
    assert [{entry.split for entry in own} for own in entries_to_fit_on(entries)] == expected


def test_test_pairs_other_classes_and_a_single_label_are_nothing_to_fit_on():
    entries = labelled("test", 9) + labelled("train", 9, ["cat", "dog"])
    with pytest.raises(InputError, match="has none"):
        entries_to_fit_on(entries)
    with pytest.raises(InputError, match="has one kind"):
        entries_to_fit_on(entries + labelled("train", 9, ["Entailment"]))
