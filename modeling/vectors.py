"""A vectors unit: one shard as one model embeds it, row for row with the shard's tables."""

from collections.abc import Mapping

from corpus.parquet import read_parquet, to_parquet
from corpus.records import CLIPS, Kind
from corpus.shards import IMAGES, TEXTS, Shard
from corpus.units import Unit, Units
from modeling.items import Items


def commit_vectors(
    units: Units, name: str, shard: Shard, texts: Items, images: Items, clips: Mapping[Kind, Items]
) -> None:
    files = {
        TEXTS: to_parquet(texts.to_table().add_column(0, "key", shard.texts["key"])),
        IMAGES: to_parquet(images.to_table().add_column(0, "sha256", shard.images["sha256"])),
    }
    for kind, items in clips.items():
        keys = [shard.checksums(kind)]
        files[f"{kind}.parquet"] = to_parquet(items.to_table().add_column(0, "sha256", keys))
    units.commit(name, files, {"texts": len(texts), "images": len(images)})


def read_vectors(unit: Unit) -> tuple[Items, Items]:
    return Items.from_table(read_parquet(unit, TEXTS)), Items.from_table(read_parquet(unit, IMAGES))


def read_clip_vectors(unit: Unit) -> dict[Kind, Items]:
    """Of the kinds that the shard has and the model can find."""
    held = (kind for kind in CLIPS if f"{kind}.parquet" in unit.manifest.files)
    return {kind: Items.from_table(read_parquet(unit, f"{kind}.parquet")) for kind in held}
