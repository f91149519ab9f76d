"""Entailment by similarity: two thresholds part contradiction, neutral and entailment."""

from collections.abc import Callable, Sequence
from typing import Literal, get_args

import numpy as np

from corpus.errors import InputError
from corpus.records import Document, Split
from modeling.engine import Floats, Ints
from modeling.items import Items, numbered
from modeling.model import Model
from modeling.pairs import Entry, Pairs

Label = Literal["contradiction", "neutral", "entailment"]
LABELS: tuple[Label, ...] = get_args(Label)
"""From the least similar to the most."""
SIGNALS = ("score", "cosine", "plausibility")
RIDGE = 1e-3
PRIOR_RIDGE = 2
"""In squared lengths of a centred text vector. Chosen by cross-validation."""
MIN_VALIDATION_PAIRS = 100
MAX_POSTS = 10_000
PAIRS_AT_ONCE = 128


class Thresholds(Document):
    weights: dict[str, float]
    """A pair's similarity is the sum of its signals, each times its weight."""
    neutral: float
    entailment: float
    """The similarity from which a pair gets that label."""
    pairs: int
    splits: tuple[Split, ...]
    """What they were fitted on."""

    def similarities(self, signals: Floats) -> list[float]:
        found: list[float] = (signals @ [self.weights[name] for name in SIGNALS]).tolist()
        return found

    def label(self, similarity: float) -> Label:
        return LABELS[(similarity >= self.neutral) + (similarity >= self.entailment)]


class Calibration(Document):
    prior: list[float]
    """Its product with a text's frozen vector says how likely that is to be true of any image."""
    thresholds: Thresholds


def calibrate(
    model: Model, entries: Sequence[Entry], features: Callable[[Sequence[Entry]], Pairs]
) -> Calibration:
    for_prior, for_thresholds = entries_to_fit_on(entries)
    prior = fit_prior(features(for_prior))
    signals = pair_signals(model, prior, features(for_thresholds))
    return Calibration(prior=prior, thresholds=fit_thresholds(signals, for_thresholds))


def label_of(entry: Entry) -> Label | None:
    return next((label for label in LABELS if label == (entry.label or "").lower()), None)


def entries_to_fit_on(entries: Sequence[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The prior's and the thresholds'. These are validation's if they will do, since the prior
    and a trained model both overrate the pairs that they have seen."""
    labelled = [e for e in entries if e.pairs and label_of(e) and e.split != "test"]
    labels = set(map(label_of, labelled))
    if len(labels) < 2:
        raise InputError(
            "`entail` needs image–text pairs outside the test split whose `label` is entailment, "
            f"neutral or contradiction, and the workspace has {'one kind' if labels else 'none'}; "
            "add a table of them with `tuwen run FILE`"
        )
    validation = [entry for entry in labelled if entry.split == "val"]
    is_enough = sum(entry.pairs for entry in validation) >= MIN_VALIDATION_PAIRS
    is_whole = set(map(label_of, validation)) == labels
    training = [entry for entry in labelled if entry.split == "train"]
    if is_enough and is_whole and len(training) >= len(validation):
        return training[:MAX_POSTS], validation[:MAX_POSTS]
    return labelled[:MAX_POSTS], (validation if is_enough and is_whole else labelled)[:MAX_POSTS]


def fit_prior(pairs: Pairs) -> list[float]:
    """Beside the cosine, so that it learns only what the image does not tell."""
    text_rows, image_rows = _rows(pairs).T
    texts = pairs.texts.vectors[text_rows]
    cosines = (texts * pairs.images.vectors[image_rows]).sum(axis=1)
    ridges = np.full(texts.shape[1], RIDGE + PRIOR_RIDGE * texts.var(axis=0).sum())
    fitted = _regress(np.column_stack([cosines, texts]), _labels(pairs.entries), [RIDGE, *ridges])
    return fitted[1:]


def fit_thresholds(signals: Floats, entries: Sequence[Entry]) -> Thresholds:
    """The weights are those of a least-squares fit to the labels' order."""
    labels = _labels(entries)
    weights = _regress(signals, labels, [RIDGE] * len(SIGNALS))
    neutral, entailment = best_cuts(signals @ weights, labels)
    return Thresholds(
        weights=dict(zip(SIGNALS, weights, strict=True)),
        neutral=neutral,
        entailment=entailment,
        pairs=len(labels),
        splits=tuple(sorted({entry.split for entry in entries})),
    )


def best_cuts(similarities: Floats, labels: Ints) -> tuple[float, float]:
    """The two that label the most pairs rightly; `labels` are places in LABELS."""
    values, places = np.unique(similarities.astype(np.float64), return_inverse=True)
    cuts = np.array([values[0] - 1, *((values[:-1] + values[1:]) / 2), values[-1] + 1])
    contradiction, neutral, entailment = (
        np.bincount(places[labels == label] + 1, minlength=len(cuts)).cumsum() for label in range(3)
    )  # how many of each lie below each cut
    lower_gain, upper_gain = contradiction - neutral, neutral - entailment
    upper = (np.maximum.accumulate(lower_gain) + upper_gain).argmax()
    return float(cuts[lower_gain[: upper + 1].argmax()]), float(cuts[upper])


def each_pair(entries: Sequence[Entry]) -> list[tuple[Entry, str, str]]:
    """A post, the key of one of its texts, and that of one of its images."""
    return [(e, text, image) for e in entries for text in e.texts for image in e.images]


def pair_signals(model: Model, prior: Sequence[float], pairs: Pairs) -> Floats:
    """In the order of `each_pair`."""
    rows = _rows(pairs)
    blocks = (rows[at : at + PAIRS_AT_ONCE].T for at in range(0, len(rows), PAIRS_AT_ONCE))
    return np.concatenate(
        [signals_of(model, prior, pairs.texts[t], pairs.images[i]) for t, i in blocks]
    )


def signals_of(model: Model, prior: Sequence[float], texts: Items, images: Items) -> Floats:
    """Of features, row with row; a column for each of SIGNALS.

    Ranking holds back a text that suits many images, but such a text is the likeliest to be true
    of this one. So the score is joined by the two things that it has taken out.
    """
    score = model.score(model.embed(texts), model.embed(images)).diagonal()
    cosine = (texts.vectors * images.vectors).sum(axis=1)
    return np.column_stack([score, cosine, texts.vectors @ np.array(prior)])


def _rows(pairs: Pairs) -> Ints:
    texts, images = numbered(pairs.text_keys), numbered(pairs.image_keys)
    return np.array([(texts[text], images[image]) for _, text, image in each_pair(pairs.entries)])


def _labels(entries: Sequence[Entry]) -> Ints:
    return np.array([LABELS.index(label_of(entry)) for entry, _, _ in each_pair(entries)])


def _regress(inputs: Floats, labels: Ints, ridges: Sequence[float]) -> list[float]:
    centred = inputs - inputs.mean(axis=0, dtype=np.float64)
    return list(np.linalg.solve(centred.T @ centred + np.diag(ridges), centred.T @ labels))
