"""A model: frozen statistics and adapters that turn features into what the score compares."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from corpus.settings import TrainSettings
from modeling import terms as lexical
from modeling.engine import Floats, normalise
from modeling.items import Items
from modeling.scoring import Comparison, Fusion, fuse, fuse_alike, score, score_alike
from modeling.terms import Idf

REFERENCES = 1024
HUB_NEIGHBOURS = 10
HUB_STRENGTH = 0.5
BORROWED, BORROWING_TEMPERATURE = 0.6, 0.06
COVERAGE = 0.5
# Measured on very few items, a statistic mostly penalises those items, so it is pulled to zero.
HUB_PRIOR = 20
MEAN_PRIOR = 4
# Most writing in videos is subtitles and logos, which say less than the pictures.
VIDEO_FUSION = Fusion(lexical=0.3, dimming=0.01)


class Transfer(NamedTuple):
    """x + g(x), where g's batch norm has been folded into its first layer."""

    hidden_weight: Floats
    hidden_bias: Floats
    output_weight: Floats
    output_bias: Floats

    def __call__(self, vectors: Floats) -> Floats:
        hidden = np.maximum(vectors @ self.hidden_weight.T + self.hidden_bias, 0)
        return normalise(vectors + hidden @ self.output_weight.T + self.output_bias)


class Aggregator(NamedTuple):
    """A video's vector is the sum of its frames f, weighted by softmax(f·attention), and of
    a linear map of its sound track."""

    attention: Floats
    """Zero gives the mean."""
    sound_centre: Floats | None = None
    sound_weight: Floats | None = None

    def __call__(self, frames: Floats, sound: Floats | None = None) -> Floats:
        logits = frames @ self.attention
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        vectors = normalise((weights[:, :, None] * frames).sum(axis=1))
        if sound is None or self.sound_centre is None or self.sound_weight is None:
            return vectors
        heard = normalise(sound - self.sound_centre) * sound.any(axis=1, keepdims=True)
        return normalise(vectors + heard @ self.sound_weight.T)


class Centres(NamedTuple):
    """What is subtracted from each kind of feature."""

    text: Floats
    image: Floats
    writing: Floats


class Averages(NamedTuple):
    """Over the references: the zero from which hubness and a search's scores are measured."""

    text_hubness: float = 0
    image_hubness: float = 0
    across: float = 0
    text_alike: float = 0
    image_alike: float = 0


@dataclass(frozen=True)
class Model:
    idf: Idf
    centres: Centres
    reference_texts: Items
    reference_images: Items
    """Features of a fixed sample of the corpus."""
    text_transfer: Transfer | None = None
    image_transfer: Transfer | None = None
    fusion: Fusion = field(default_factory=Fusion)
    averages: Averages = field(default_factory=Averages)
    aggregator: Aggregator | None = None
    """Without one, a video is the mean of its frames."""
    corrections: bool = True
    """Without them, the centres, dimming, neutral value, borrowing and hubness are all zero."""

    @classmethod
    def fit(cls, texts: Items, images: Items, settings: TrainSettings | None = None) -> "Model":
        """The untrained model. It never sees which text goes with which image."""
        assert images.writing is not None
        settings = settings or TrainSettings()
        writing = images.writing[images.has_terms]
        centres = Centres(
            text=_mean(texts.vectors if len(texts) else writing),
            image=_mean(images.vectors),
            writing=_mean(writing if len(writing) else texts.vectors),
        )
        return cls(
            Idf.fit(lexical.stack([texts.terms, images.terms])),
            centres if settings.corrections else Centres(*map(np.zeros_like, centres)),
            texts[:REFERENCES],
            images[:REFERENCES],
            fusion=as_set(Fusion() if images.frames is None else VIDEO_FUSION, settings),
            corrections=settings.corrections,
        ).calibrated()

    def calibrated(self) -> "Model":
        """With the neutral value and the averages measured for its present weights."""
        texts, images = self._adapted(self.reference_texts), self._adapted(self.reference_images)
        written = images[np.flatnonzero(images.has_terms)]
        unseen = replace(written, vectors=np.zeros_like(written.vectors))
        neutral = _average_unrelated(self.score(texts, unseen)) * self.corrections
        model = replace(self, fusion=self.fusion._replace(neutral=neutral))
        texts = model._borrowing(texts)
        across = model.score(texts, images)
        averages = Averages(
            text_hubness=_average(_hubness(across)),
            image_hubness=_average(_hubness(across.T)),
            across=_average_unrelated(across),
            text_alike=_average(score_alike(texts, texts)[np.triu_indices(len(texts), 1)]),
            image_alike=_average(score_alike(images, images)[np.triu_indices(len(images), 1)]),
        )
        return replace(model, averages=averages)

    def project(self, features: Items) -> Items:
        """Enough for a query, whose own hubness would shift all of its scores alike."""
        items = self._adapted(features)
        return self._borrowing(items) if items.modality == "text" else items

    def embed(self, features: Items) -> Items:
        items = self.project(features)
        texts, images = self._references
        if items.modality == "text":
            hubness = _hubness(self.score(items, images)) - self.averages.text_hubness
        else:
            hubness = _hubness(self.score(texts, items).T) - self.averages.image_hubness
        return replace(items, hubness=hubness.astype(np.float32) * self.corrections)

    def score(self, texts: Items, images: Items) -> Floats:
        return score(self.fusion, texts, images)

    def match(self, query: Items, found: Comparison) -> Floats:
        """The scores for one query, of either modality; zero is what an unrelated item gets."""
        averages, is_text = self.averages, query.modality == "text"
        brevity = 1 - self._fullness(query) if is_text else np.float32(0)
        # A cosine makes little of a name in a long list, though it is all that was asked for.
        covered = COVERAGE * brevity * found.coverage**2
        if query.modality == found.modality:
            zero = averages.text_alike if is_text else averages.image_alike
            alike = fuse_alike(found.modality, found.vectors, found.lexical)
            return np.asarray(alike + covered - zero, np.float32)
        # Hubness was measured against the corpus's texts. A poster that matches many long posts
        # has no such advantage with two keywords, so a shorter query is spared part of it.
        hubness = (1 - brevity) * found.hubness
        term_counts = found.term_counts if is_text else query.term_counts
        fused = fuse(self.fusion, found.vectors, found.written, found.lexical, term_counts)
        return np.asarray(fused + covered - hubness - averages.across, np.float32)

    def _adapted(self, features: Items) -> Items:
        terms = self.idf.weigh(features.terms)
        if features.writing is None:
            vectors = _adapt(features.vectors, self.centres.text, self.text_transfer)
            return replace(features, vectors=vectors, terms=terms)
        vectors = features.vectors
        if self.aggregator and features.frames is not None:
            vectors = self.aggregator(features.frames, features.sound)
        vectors = _adapt(vectors, self.centres.image, self.image_transfer)
        writing = _adapt(features.writing, self.centres.writing, self.text_transfer)
        writing *= features.has_terms[:, None]
        return replace(
            features, vectors=vectors, terms=terms, writing=writing, frames=None, sound=None
        )

    def _borrowing(self, texts: Items) -> Items:
        """A text takes on the look of the reference images whose writing it matches.

        The banner of an event then leads to the photos without one.
        """
        if not (self.corrections and len(texts) and self.reference_images.has_terms.any()):
            return texts
        lenders = self._lenders
        scores = self.score(texts, lenders)
        shares = np.exp((scores - scores.max(axis=1, keepdims=True)) / BORROWING_TEMPERATURE)
        shares /= shares.sum(axis=1, keepdims=True)
        shares *= lexical.cosines(texts.terms, lenders.terms) > 0
        looks = BORROWED * self._fullness(texts)[:, None] * (shares @ lenders.vectors)
        return replace(texts, vectors=normalise(texts.vectors + looks))

    def _fullness(self, texts: Items) -> Floats:
        """Their length as a share of the corpus's usual one, up to 1."""
        usual = max(1, _average(self.reference_texts.term_counts))
        return np.asarray(np.minimum(1, texts.term_counts / usual))

    @cached_property
    def _lenders(self) -> Items:
        images = self._adapted(self.reference_images)
        across = self.score(self._adapted(self.reference_texts), images)
        return replace(images, hubness=_hubness(across.T))

    @cached_property
    def _references(self) -> tuple[Items, Items]:
        return self.project(self.reference_texts), self.project(self.reference_images)


def as_set(fusion: Fusion, settings: TrainSettings) -> Fusion:
    """With the weights that the settings fix in place of its own."""
    fixed = {"written": settings.writing_weight, "lexical": settings.lexical_weight}
    fixed["dimming"] = None if settings.corrections else 0
    return fusion._replace(**{name: value for name, value in fixed.items() if value is not None})


def _adapt(features: Floats, centre: Floats, transfer: Transfer | None) -> Floats:
    centred = normalise(features - centre)
    return transfer(centred) if transfer else centred


def _hubness(scores: Floats) -> Floats:
    """From each row's best scores against the references."""
    references = scores.shape[1]
    nearest = np.sort(scores, axis=1)[:, -HUB_NEIGHBOURS:]
    strength = HUB_STRENGTH * references / (references + HUB_PRIOR)
    return np.asarray(strength * nearest.sum(axis=1) / max(1, nearest.shape[1]), np.float32)


def _mean(vectors: Floats) -> Floats:
    return np.asarray(
        vectors.sum(axis=0, dtype=np.float64) / (len(vectors) + MEAN_PRIOR), np.float32
    )


def _average_unrelated(scores: Floats) -> float:
    """Without each image's best text: that is likely its own, and would swamp a small sample."""
    return _average(np.sort(scores, axis=0)[:-1])


def _average(values: Floats) -> float:
    return float(values.mean()) if values.size else 0.0
