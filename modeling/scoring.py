"""The one scoring function. Training, `evaluate` and search all rank with `fuse`."""

from typing import Any, NamedTuple

import numpy as np

from modeling.engine import Floats
from modeling.items import Items, Modality
from modeling.terms import cosines

# The weights of vectors and of terms when a query meets items of its own modality.
ALIKE_WEIGHTS = {"text": (0.3, 3.0), "image": (1.0, 1.0)}
# Under 1, since the first few shared terms say the most.
LEXICAL_POWER = 0.7
TERMS_FOR_HALF_DIMMING = 10


class Fusion(NamedTuple):
    """Numbers when scoring, tensors when training."""

    written: Any = 0.03
    lexical: Any = 1.5
    dimming: Any = 0.65
    """The share of the picture's cosine that an image full of writing loses: slides look alike."""
    neutral: Any = 0.0
    """What an image's writing adds on average; an image without any gets this."""


class Comparison(NamedTuple):
    """One query beside some items of one modality: all that their scores depend on."""

    modality: Modality
    vectors: Floats
    written: Floats
    """A text's vector with that of an image's writing, whichever of the two is the query."""
    lexical: Floats
    coverage: Floats
    """The share of the query's terms, by weight, that the item has."""
    term_counts: Floats
    hubness: Floats


def fuse(fusion: Fusion, visual: Any, written: Any, lexical: Any, term_counts: Any) -> Any:
    """A text↔image cosine, plus what the image's writing shares with the text."""
    has_writing = term_counts.clip(max=1)
    dimmed = fusion.dimming * term_counts / (term_counts + TERMS_FOR_HALF_DIMMING)
    writing = fusion.written * written + fusion.lexical * lexical**LEXICAL_POWER
    return (1 - dimmed) * visual + has_writing * writing + (1 - has_writing) * fusion.neutral


def fuse_alike(modality: Modality, vectors: Floats, lexical: Floats) -> Floats:
    """Of texts with texts, or of images with images."""
    dense_weight, lexical_weight = ALIKE_WEIGHTS[modality]
    return np.asarray(dense_weight * vectors + lexical_weight * lexical**LEXICAL_POWER, np.float32)


def score(fusion: Fusion, texts: Items, images: Items) -> Floats:
    """A row for each text and a column for each image."""
    assert images.writing is not None
    fused: Floats = fuse(
        fusion,
        visual=texts.vectors @ images.vectors.T,
        written=texts.vectors @ images.writing.T,
        lexical=cosines(texts.terms, images.terms),
        term_counts=images.term_counts,
    )
    return fused - texts.hubness[:, None] - images.hubness


def score_alike(left: Items, right: Items) -> Floats:
    vectors = left.vectors @ right.vectors.T
    return fuse_alike(left.modality, vectors, cosines(left.terms, right.terms))
