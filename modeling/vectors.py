"""A vectors unit: one shard as one model embeds it, row for row with the shard's tables."""

from collections.abc import Mapping, Sequence

from corpus.parquet import read_parquet, to_parquet
from corpus.records import SetAside
from corpus.shards import IMAGES, TEXTS, Shard
from corpus.units import Unit, Units
from modeling.items import Items
from modeling.transition import OTHER_SPACES, Space

Embedded = tuple[list[str], Items]
"""Some media's SHA-256s, and their vectors."""


def commit_vectors(
    units: Units,
    name: str,
    shard: Shard,
    texts: Items,
    images: Items,
    others: Mapping[Space, Embedded],
    set_aside: Sequence[SetAside],
) -> None:
    files = {
        TEXTS: to_parquet(texts.to_table().add_column(0, "key", shard.texts["key"])),
        IMAGES: to_parquet(images.to_table().add_column(0, "sha256", shard.images["sha256"])),
    }
    for space, (keys, items) in others.items():
        files[f"{space}.parquet"] = to_parquet(items.to_table().add_column(0, "sha256", [keys]))
    units.commit(name, files, {"texts": len(texts), "images": len(images)}, set_aside)


def read_vectors(unit: Unit) -> tuple[Items, Items]:
    return Items.from_table(read_parquet(unit, TEXTS)), Items.from_table(read_parquet(unit, IMAGES))


def read_other_vectors(unit: Unit) -> dict[Space, Embedded]:
    """Of what the shard has and the model can find."""
    held = (space for space in OTHER_SPACES if f"{space}.parquet" in unit.manifest.files)
    tables = {space: read_parquet(unit, f"{space}.parquet") for space in held}
    return {
        space: (table["sha256"].to_pylist(), Items.from_table(table))
        for space, table in tables.items()
    }
