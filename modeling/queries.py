"""Features of a search's texts and images, made as those of the corpus were."""

from collections.abc import Callable, Sequence

from corpus.errors import UnreadableError
from corpus.media import decode, to_shard_jpeg
from corpus.records import Kind, Text
from corpus.settings import ShardSettings
from corpus.words import query_terms
from modeling.encoder import Encoder
from modeling.engine import Floats
from modeling.items import Items
from modeling.model_unit import Card
from modeling.pixels import query_pixels
from modeling.terms import from_counts
from modeling.transition import Transition


def text_features(encoder: Encoder, queries: Sequence[str], dictionary: str) -> Items:
    texts = [Text("", query) for query in queries]
    counts = [query_terms(query, dictionary) for query in queries]
    return Items.features(encoder.texts(texts), from_counts(counts))


def image_features(
    encoder: Encoder, data: bytes, writing: str, settings: ShardSettings, dictionary: str
) -> Items:
    vectors = encoder.images([decode(to_shard_jpeg(data, settings))])
    if not writing:  # its vector would not count, and the text encoder takes a second to load
        return Items.features(vectors, from_counts([{}]), vectors * 0)
    written = text_features(encoder, [writing], dictionary)
    return Items.features(vectors, written.terms, written.vectors)


def side_vector(
    model: Transition, card: Card, encoder: Callable[[], Encoder], kind: Kind, data: bytes
) -> Floats:
    """Of an `image` or an `image_b`, in its own space."""
    shards = card.recipe.shards
    if card.settings.extractor == "backbone":
        return model.embed(kind, encoder().images([decode(to_shard_jpeg(data, shards))]))
    pixels = query_pixels(data, shards, card.settings.input_size)
    if fault := model.band_fault(kind, len(pixels)):
        raise UnreadableError(fault)
    return model.embed(kind, pixels[None])
