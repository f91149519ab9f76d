"""The one scoring function. Training, `evaluate` and search all rank with `fuse`."""

from typing import Any, NamedTuple

import numpy as np

from modeling.engine import Floats
from modeling.items import Items
from modeling.terms import cosines

# The weights of vectors and of terms when a query meets items of its own modality.
ALIKE_WEIGHTS = {"text": (0.3, 2.0), "image": (1.0, 1.0)}


class Fusion(NamedTuple):
    """Numbers when scoring, tensors when training."""

    written: Any = 0.1
    lexical: Any = 3.0
    neutral: Any = 0.0
    """What an image's writing adds on average; an image without any gets this."""


def fuse(fusion: Fusion, visual: Any, written: Any, lexical: Any, has_writing: Any) -> Any:
    """A text↔image cosine, plus what the image's writing shares with the text."""
    writing = fusion.written * written + fusion.lexical * lexical
    return visual + has_writing * writing + (1 - has_writing) * fusion.neutral


def score(fusion: Fusion, texts: Items, images: Items) -> Floats:
    """A row for each text and a column for each image."""
    assert images.writing is not None
    fused: Floats = fuse(
        fusion,
        visual=texts.vectors @ images.vectors.T,
        written=texts.vectors @ images.writing.T,
        lexical=cosines(texts.terms, images.terms),
        has_writing=images.has_terms.astype(np.float32),
    )
    return fused - texts.hubness[:, None] - images.hubness


def score_alike(left: Items, right: Items) -> Floats:
    """Texts against texts, or images against images."""
    dense, lexical = ALIKE_WEIGHTS[left.modality]
    total = dense * (left.vectors @ right.vectors.T) + lexical * cosines(left.terms, right.terms)
    return np.asarray(total, np.float32)
