"""A shard's frozen features, as the workspace caches them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from corpus import spelling
from corpus.cache import FEATURES, Cache
from corpus.digests import digest
from corpus.errors import WorkspaceError
from corpus.records import Text
from corpus.shards import Shard
from corpus.store import Store
from modeling import encoder
from modeling import terms as lexical
from modeling.engine import Floats
from modeling.items import Items, rows_of, to_matrix
from modeling.weights import Backbone


class Inputs(NamedTuple):
    """What the backbone must encode for one shard, by cache key."""

    texts: dict[str, Text]
    jpegs: list[str]

    @property
    def keys(self) -> list[str]:
        return [*self.texts, *self.jpegs]


def feature_cache(store: Store, backbone: Backbone) -> Cache:
    return Cache(store, FEATURES, digest(backbone.identity, encoder.VERSION, spelling.VERSION))


def inputs_of(shard: Shard) -> Inputs:
    rows = shard.texts.select(["title", "body"]).to_pylist()
    # The empty text stands for "no writing", and tells even an empty shard how wide a vector is.
    texts = [*(Text(**row) for row in rows), *_writing(shard), Text("", "")]
    return Inputs({text.key: text for text in texts}, shard.images["jpeg_sha256"].to_pylist())


def read_features(shard: Shard, cache: Cache, located: Mapping[str, str]) -> tuple[Items, Items]:
    """The shard's texts and images, row for row."""
    wanted = inputs_of(shard).keys
    if any(key not in located for key in wanted):
        raise WorkspaceError(f"shard {shard.unit.name} has not been encoded; run `tuwen embed`")
    keys, values = cache.read({key: located[key] for key in wanted})
    matrix = to_matrix(values)

    def vectors(chosen: Iterable[str]) -> Floats:
        return matrix[rows_of(chosen, keys)]

    texts = Items.features(
        vectors(shard.texts["key"].to_pylist()),
        lexical.from_lists(shard.texts["terms"], shard.texts["counts"]),
    )
    images = Items.features(
        vectors(shard.images["jpeg_sha256"].to_pylist()),
        lexical.from_lists(shard.images["terms"], shard.images["counts"]),
        writing=vectors(text.key for text in _writing(shard)),
    )
    return texts, images


def _writing(shard: Shard) -> list[Text]:
    return [Text("", ocr or "") for ocr in shard.images["ocr"].to_pylist()]
