"""A shard's frozen features, as the workspace caches them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpus import spelling
from corpus.cache import FEATURES, Cache
from corpus.digests import digest
from corpus.errors import WorkspaceError
from corpus.records import Kind, Text
from corpus.shards import Shard
from corpus.store import Store
from modeling import encoder
from modeling import terms as lexical
from modeling.engine import Floats, normalise
from modeling.items import Items, rows_of, to_matrix
from modeling.weights import Backbone

AUDIO_VERSION = 1


class Inputs(NamedTuple):
    """What the backbone must encode for one shard, by cache key."""

    texts: dict[str, Text]
    jpegs: list[str]
    frames: list[str]
    second_images: list[str]

    @property
    def keys(self) -> list[str]:
        return [*self.texts, *self.jpegs, *self.frames, *self.second_images]


def feature_cache(store: Store, backbone: Backbone) -> Cache:
    return Cache(store, FEATURES, digest(backbone.fingerprint, encoder.VERSION, spelling.VERSION))


def audio_cache(store: Store, audio: Backbone) -> Cache:
    """At the audio encoder's own width, so that it serves any backbone."""
    return Cache(store, FEATURES, digest("audio", audio.identity, AUDIO_VERSION))


def part_keys(shard: Shard, kind: Kind) -> list[str]:
    """The cache keys of its frames, its waveforms or its second images."""
    return [part.sha256 for part in shard.parts(kind)]


def inputs_of(shard: Shard) -> Inputs:
    # The empty text stands for "no writing", and tells even an empty shard how wide a vector is.
    writing = _writing(shard.images) + _writing(shard.videos)
    texts = [*shard.encoded_texts, *writing, Text("", "")]
    jpegs = shard.images["jpeg_sha256"].to_pylist()
    others = part_keys(shard, "video"), part_keys(shard, "image_b")
    return Inputs({text.key: text for text in texts}, jpegs, *others)


def records_behind(shard: Shard, key: str) -> set[str]:
    """The text, or the originals, from which one of its inputs comes."""
    texts = {text.key for text in shard.encoded_texts} & {key}
    written = {media for media, ocr in shard.writing.items() if Text("", ocr or "").key == key}
    return texts | written | {media for media, _, part in shard.members() if part.sha256 == key}


def read_features(shard: Shard, cache: Cache, located: Mapping[str, str]) -> tuple[Items, Items]:
    """The shard's texts and images, row for row."""
    inputs = inputs_of(shard)
    keys, matrix = _read(shard, cache, located, [*inputs.texts, *inputs.jpegs])

    def vectors(chosen: Iterable[str]) -> Floats:
        return matrix[rows_of(chosen, keys)]

    texts = Items.features(
        vectors(text.key for text in shard.encoded_texts),
        lexical.from_lists(shard.texts["terms"], shard.texts["counts"]),
    )
    images = Items.features(
        vectors(shard.images["jpeg_sha256"].to_pylist()),
        lexical.from_lists(shard.images["terms"], shard.images["counts"]),
        writing=vectors(text.key for text in _writing(shard.images)),
    )
    return texts, images


def read_clip_features(
    shard: Shard, kind: Kind, store: Store, backbone: Backbone, located: Mapping[str, str]
) -> Items:
    """Row for row with its clips of that kind, of which it must have some."""
    vectors = feature_cache(store, backbone)
    width = _vectors(shard, vectors, located, [Text("", "").key]).shape[1]

    def sounds(keys: list[str]) -> Floats:
        assert backbone.audio
        return at_width(_vectors(shard, audio_cache(store, backbone.audio), located, keys), width)

    if kind == "audio":
        return Items.clips(sounds(part_keys(shard, kind)))
    videos, tracks = shard.videos, shard.tracks
    frames = _vectors(shard, vectors, located, part_keys(shard, kind)).reshape(
        len(videos), -1, width
    )
    features = Items.features(
        normalise(frames.mean(axis=1)),
        lexical.from_lists(videos["terms"], videos["counts"]),
        _vectors(shard, vectors, located, [text.key for text in _writing(videos)]),
    )
    sound = np.zeros_like(features.vectors) if backbone.audio else None
    if sound is not None and tracks:
        rows = rows_of(tracks, shard.checksums(kind))
        sound[rows] = sounds([part.sha256 for part in tracks.values()])
    return replace(features, frames=frames, sound=sound)


def at_width(sounds: Floats, width: int) -> Floats:
    return normalise(sounds @ _map(sounds.shape[1], width))


@cache
def _map(source: int, target: int) -> Floats:
    """Fixed and orthonormal, so a wider target loses nothing."""
    noise = np.random.RandomState(0).standard_normal((source, target))  # a stream numpy has frozen
    left, _, right = np.linalg.svd(noise, full_matrices=False)
    return np.asarray(left @ right, np.float32)


def _read(
    shard: Shard, cache: Cache, located: Mapping[str, str], wanted: list[str]
) -> tuple[list[str], Floats]:
    if any(key not in located for key in wanted):
        raise WorkspaceError(f"shard {shard.unit.name} has not been encoded; run `tuwen embed`")
    keys, values = cache.read({key: located[key] for key in wanted})
    return keys, to_matrix(values)


def _vectors(shard: Shard, cache: Cache, located: Mapping[str, str], wanted: list[str]) -> Floats:
    keys, matrix = _read(shard, cache, located, wanted)
    return matrix[rows_of(wanted, keys)]


def _writing(media: pa.Table) -> list[Text]:
    return [Text("", ocr or "") for ocr in media["ocr"].to_pylist()]
