"""The texts and pictures behind some pairs, for a training that runs the backbone itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from PIL import Image

from corpus.media import decode
from corpus.records import Kind, Text
from corpus.shards import TARS, Part, Shard
from corpus.units import Unit, Units
from modeling.augmentation import augment_image, random_for
from modeling.pairs import Pairs


@dataclass(frozen=True)
class Picture:
    """An image or a frame, which stays in its shard until it is read."""

    shard: Unit = field(compare=False)
    kind: Kind
    part: Part
    view: int | None = None

    def read(self) -> Image.Image:
        image, key = decode(self.part.read(self.shard, TARS[self.kind])), self.part.sha256
        return image if self.view is None else augment_image(image, random_for(key, self.view))


Input = Text | Picture
Original = tuple[Input, ...]
"""One text, one image, or a video's frames."""


@dataclass(frozen=True)
class Originals:
    """Row for row with the pairs. In pairs of one modality, `texts` and `images` are both of it."""

    texts: list[Original]
    images: list[Original]
    writing: list[Original]

    @classmethod
    def of(cls, pairs: Pairs, kind: Kind, shards: Units, names: Sequence[str]) -> "Originals":
        found: dict[str, Original] = dict.fromkeys([*pairs.text_keys, *pairs.image_keys], ())
        writing: dict[str, Original] = dict.fromkeys(found, (Text("", ""),))
        for shard in (Shard(shards[name]) for name in names):
            for row in shard.texts.select(["key", "title", "body"]).to_pylist():
                if row["key"] in found:
                    found[row["key"]] = (Text(row["title"], row["body"]),)
            parts = shard.clips(kind)
            if kind == "image":
                parts = {key: [part] for key, part in shard.pictures(kind).items()}
            read = shard.writing
            for key in parts.keys() & found.keys():
                found[key] = tuple(Picture(shard.unit, kind, part) for part in parts[key])
                writing[key] = (Text("", read[key] or ""),)
        return cls(
            [found[key] for key in pairs.text_keys],
            [found[key] for key in pairs.image_keys],
            [writing[key] for key in pairs.image_keys],
        )


def inputs_in(originals: Sequence[Original]) -> list[Input]:
    return [one for original in originals for one in original]
