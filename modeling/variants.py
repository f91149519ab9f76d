"""Further features of the training pairs: augmented views, and the experts' vectors.

Each variant has a feature cache of its own under the plain features' keys, so it is computed once
and erased with them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from corpus import spelling
from corpus.cache import FEATURES, Cache
from corpus.digests import digest
from corpus.records import Kind
from corpus.settings import TrainSettings
from corpus.shards import Shard
from corpus.store import Store
from corpus.workspace import Workspace
from modeling import augmentation
from modeling.engine import Floats, normalise
from modeling.features import at_width, audio_cache, feature_cache
from modeling.items import numbered, to_matrix
from modeling.pairs import Pairs
from modeling.weights import IMAGE_EXPERT, TEXT_EXPERT, Backbone

EXPERT_VERSION = 1
EXPERT_FRAMES = 4

Modality = Kind | Literal["text"]


@dataclass(frozen=True)
class View:
    modality: Modality
    backbone: Backbone
    number: int
    synonyms: augmentation.Synonyms = ()

    def cache(self, store: Store) -> Cache:
        audio = self.backbone.audio if self.modality == "audio" else None
        plain = audio_cache(store, audio) if audio else feature_cache(store, self.backbone)
        name = digest(plain.model, augmentation.VERSION, self.number, self.synonyms)
        return Cache(store, FEATURES, name)


@dataclass(frozen=True)
class Opinion:
    """An expert's vectors."""

    modality: Modality
    expert: Backbone

    def cache(self, store: Store) -> Cache:
        name = digest("expert", self.expert.identity, EXPERT_VERSION, spelling.VERSION)
        return Cache(store, FEATURES, name)


Variant = View | Opinion
Fill = Callable[[Variant, Mapping[str, Sequence[str]]], Mapping[str, str]]
"""Fills a variant's cache for some keys of each shard, and gives the unit that holds each key."""


class Variants(NamedTuple):
    """Each matrix is row for row with the pairs' texts or images."""

    text_views: Sequence[Floats] = ()
    image_views: Sequence[Floats] = ()
    text_expert: Floats | None = None
    image_expert: Floats | None = None


@dataclass(frozen=True)
class VariantSource:
    workspace: Workspace
    shards: Sequence[str]
    backbone: Backbone
    fill: Fill
    aides: Mapping[str, Backbone]

    def load(self, pairs: Pairs, kind: Kind, settings: TrainSettings) -> Variants:
        def view(modality: Modality, number: int) -> Floats:
            synonyms = settings.synonyms if modality == "text" else ()
            return self._vectors(View(modality, self.backbone, number, synonyms), pairs)

        def opinion(modality: Modality, setting: str) -> Floats | None:
            if setting not in self.aides or modality == "audio":
                return None
            return self._vectors(Opinion(modality, self.aides[setting]), pairs)

        numbers = range(settings.views)
        return Variants(
            text_expert=opinion("text", TEXT_EXPERT),
            image_expert=opinion(kind, IMAGE_EXPERT),
            text_views=[view("text", number) for number in numbers],
            # A video's views are samples of its frames, which need no encoding.
            image_views=[view(kind, number) for number in numbers if kind != "video"],
        )

    def _vectors(self, variant: Variant, pairs: Pairs) -> Floats:
        items = pairs.text_keys if variant.modality == "text" else pairs.image_keys
        missing = set(items)
        parts: dict[str, list[str]] = {}
        keys: dict[str, list[str]] = {}
        for name in self.shards:
            held = _cache_keys(Shard(self.workspace.shards[name]), variant.modality)
            new = {item: own for item, own in held.items() if item in missing}
            missing.difference_update(new)
            parts |= new
            keys[name] = [key for own in new.values() for key in own]
        read, values = variant.cache(self.workspace.store).read(self.fill(variant, keys))
        rows, matrix = numbered(read), to_matrix(values)
        sums = np.stack([matrix[[rows[key] for key in parts[item]]].sum(axis=0) for item in items])
        if variant.modality == "audio":
            return at_width(sums, pairs.texts.vectors.shape[1])
        return normalise(sums)


def _cache_keys(shard: Shard, modality: Modality) -> dict[str, list[str]]:
    """Of each text, image or clip. Of a video they are those of a few evenly spaced frames."""
    if modality == "text":
        rows = zip(shard.texts["key"].to_pylist(), shard.encoded_texts, strict=True)
        return {key: [text.key] for key, text in rows}
    if modality == "image":
        jpegs = shard.images["jpeg_sha256"].to_pylist()
        return {key: [jpeg] for key, jpeg in zip(shard.checksums("image"), jpegs, strict=True)}
    return {
        key: [part.sha256 for part in parts[:: -(-len(parts) // EXPERT_FRAMES)]]
        for key, parts in shard.clips(modality).items()
    }
