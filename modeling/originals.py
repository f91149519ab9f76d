"""The texts and pictures behind some pairs, for a training that runs the backbone itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

from corpus.media import decode
from corpus.records import Kind, Text
from corpus.shards import TARS, Part, Shard
from corpus.units import Unit, Units
from modeling.augmentation import augment_image, random_for
from modeling.pairs import Pairs


class Stored(NamedTuple):
    """An image or a frame, which stays in its shard until it is read."""

    shard: Unit
    kind: Kind
    part: Part

    def read(self, view: int | None = None) -> Image.Image:
        key, offset, size = self.part
        image = decode(self.shard.read_parts(TARS[self.kind], {key: (offset, size)})[key])
        return image if view is None else augment_image(image, random_for(key, view))


@dataclass(frozen=True)
class Originals:
    """Row for row with the pairs."""

    texts: list[Text]
    pictures: list[list[Stored]]
    """An image's one, or a video's frames."""
    writing: list[Text]

    @classmethod
    def of(cls, pairs: Pairs, kind: Kind, shards: Units, names: Sequence[str]) -> "Originals":
        texts = dict.fromkeys(pairs.text_keys, Text("", ""))
        pictures: dict[str, list[Stored]] = {key: [] for key in pairs.image_keys}
        writing = dict.fromkeys(pairs.image_keys, Text("", ""))
        for shard in (Shard(shards[name]) for name in names):
            for row in shard.texts.select(["key", "title", "body"]).to_pylist():
                if row["key"] in texts:
                    texts[row["key"]] = Text(row["title"], row["body"])
            parts = shard.clips(kind)
            columns = ["sha256", "jpeg_sha256", "offset", "size", "ocr"]
            for row in shard.images.select(columns).to_pylist() if kind == "image" else ():
                if (key := row["sha256"]) in pictures:
                    parts[key] = [Part(row["jpeg_sha256"], row["offset"], row["size"])]
                    writing[key] = Text("", row["ocr"] or "")
            for key in parts.keys() & pictures.keys():
                pictures[key] = [Stored(shard.unit, kind, part) for part in parts[key]]
        return cls(list(texts.values()), list(pictures.values()), list(writing.values()))
