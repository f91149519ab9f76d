"""Features of a search's texts and images, made as those of the corpus were."""

from collections.abc import Sequence

from corpus.media import decode, to_shard_jpeg
from corpus.records import Text
from corpus.settings import ShardSettings
from corpus.words import segment
from modeling.encoder import Encoder
from modeling.items import Items
from modeling.terms import from_counts


def text_features(encoder: Encoder, queries: Sequence[str], dictionary: str) -> Items:
    texts = [Text("", query) for query in queries]
    counts = [segment(text, dictionary).terms for text in texts]
    return Items.features(encoder.texts(texts), from_counts(counts))


def image_features(
    encoder: Encoder, data: bytes, writing: str, settings: ShardSettings, dictionary: str
) -> Items:
    vectors = encoder.images([decode(to_shard_jpeg(data, settings))])
    if not writing:  # its vector would not count, and the text encoder takes a second to load
        return Items.features(vectors, from_counts([{}]), vectors * 0)
    written = text_features(encoder, [writing], dictionary)
    return Items.features(vectors, written.terms, written.vectors)
