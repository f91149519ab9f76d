"""A vectors unit: one shard as one model embeds it, row for row with the shard's tables."""

from corpus.parquet import read_parquet, to_parquet
from corpus.shards import IMAGES, TEXTS, Shard
from corpus.units import Unit, Units
from modeling.items import Items


def commit_vectors(units: Units, name: str, shard: Shard, texts: Items, images: Items) -> None:
    files = {
        TEXTS: to_parquet(texts.to_table().add_column(0, "key", shard.texts["key"])),
        IMAGES: to_parquet(images.to_table().add_column(0, "sha256", shard.images["sha256"])),
    }
    units.commit(name, files, {"texts": len(texts), "images": len(images)})


def read_vectors(unit: Unit) -> tuple[Items, Items]:
    return Items.from_table(read_parquet(unit, TEXTS)), Items.from_table(read_parquet(unit, IMAGES))
