import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from corpus.words import TERM_IDS
from modeling.metrics import recall
from modeling.model import Model
from modeling.scoring import Comparison
from modeling.terms import Idf, cosines, from_counts
from tests.modeling.features import make_pairs

TERMS = st.sampled_from([0, 1, 7, 2**40, TERM_IDS - 1])
DOCUMENTS = st.lists(st.dictionaries(TERMS, st.integers(1, 9)), min_size=1, max_size=5)


@given(DOCUMENTS, DOCUMENTS, DOCUMENTS)
def test_lexical_scores_are_tf_idf_cosines(corpus, left, right):
    def weigh(document):
        weights = {
            term: (1 + math.log(count))
            * (1 + math.log((1 + sum(map(bool, corpus))) / (1 + sum(term in d for d in corpus))))
            ** 2
            for term, count in document.items()
        }
        return {term: weight / math.hypot(*weights.values()) for term, weight in weights.items()}

    expected = [
        [sum(w * weigh(b).get(t, 0) for t, w in weigh(a).items()) for b in right] for a in left
    ]
    idf = Idf.fit(from_counts(corpus))
    found = cosines(idf.weigh(from_counts(left)), idf.weigh(from_counts(right)))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_an_image_without_writing_scores_as_well_on_average():
    pairs = make_pairs(200)
    model = Model.fit(pairs.texts, pairs.images)
    texts, images = model.project(pairs.texts), model.project(pairs.images)
    from_writing = model.score(texts, replace(images, vectors=0 * images.vectors))
    assert model.fusion.neutral > 0.05
    assert from_writing[:, ~images.has_terms].mean() == pytest.approx(
        from_writing[:, images.has_terms].mean(), abs=0.01
    )


def test_in_a_tiny_corpus_true_matches_do_not_inflate_the_neutral_value():
    pairs = make_pairs(2)
    words = from_counts([{1: 1}, {2: 1}])
    model = Model.fit(replace(pairs.texts, terms=words), replace(pairs.images, terms=words))
    assert abs(model.fusion.neutral) <= model.fusion.written


def test_an_items_vectors_do_not_depend_on_its_neighbours():
    pairs = make_pairs(30)
    model = Model.fit(pairs.texts, pairs.images)
    together = model.score(model.embed(pairs.texts), model.embed(pairs.images))
    alone = model.score(model.embed(pairs.texts[3:4]), model.embed(pairs.images[5:6]))
    assert alone[0, 0] == pytest.approx(together[3, 5], abs=1e-5)


def test_a_search_scores_a_whole_post_as_evaluation_does_and_spares_keywords_the_hubness():
    pairs = make_pairs(30)
    model = Model.fit(pairs.texts, pairs.images)
    images, post = model.embed(pairs.images), model.project(pairs.texts[:1])
    wordless = replace(post, terms=from_counts([{}]))
    for query, given_back in ((post, 0), (wordless, images.hubness)):
        expected = model.score(query, images) - model.averages.across + given_back
        vectors, written = query.vectors[0] @ images.vectors.T, query.vectors[0] @ images.writing.T
        lexical = cosines(query.terms, images.terms)[0]
        found = Comparison(
            "image", vectors, written, lexical, 0 * lexical, images.term_counts, images.hubness
        )
        np.testing.assert_allclose(model.match(query, found), expected[0], atol=1e-5)


def test_keywords_gain_by_being_wholly_covered_and_a_whole_post_does_not():
    pairs = make_pairs(30)
    model, zero = Model.fit(pairs.texts, pairs.images), np.zeros(3, np.float32)
    post = model.project(pairs.texts[:1])
    found = Comparison("image", zero, zero, zero, np.array([0, 0.5, 1]), zero + 9, zero)
    keywords = model.match(replace(post, terms=from_counts([{1: 1}])), found)
    assert keywords - keywords[0] == pytest.approx([0, 0.1, 0.4])
    assert np.ptp(model.match(post, found)) == 0


def test_any_true_match_counts_and_ties_do_not():
    scores = np.tile(np.arange(12.0)[::-1], (4, 1))
    scores[3] = 0
    matches = np.zeros((4, 12), bool)
    matches[0, [0, 11]] = matches[1, 4] = matches[2, 9] = matches[3, 0] = True
    found = recall(scores.__getitem__, sparse.csr_array(matches))
    assert (found.r1, found.r5, found.r10) == (25, 50, 75)
