"""A transition model: each image modality has a space of its own, and a matrix joins the two."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
import safetensors.numpy

from corpus.records import OTHER_KINDS, Kind
from modeling.engine import Floats, Ints, normalise
from modeling.extractors import BLOCKS, CONVOLUTIONS, ConvNet, Convolution, Head, Scale
from modeling.items import Items
from modeling.model import Transfer
from modeling.scoring import Comparison

SIDES: tuple[Kind, Kind] = ("image", "image_b")
Space = Kind | Literal["image_a"]
"""Where an index keeps some media. Images are in two: one shared with texts, and their own."""
OTHER_SPACES: tuple[Space, ...] = (*OTHER_KINDS, "image_a")
OWN_SPACES: dict[Kind, Space] = {"image": "image_a", "image_b": "image_b"}
BandCounts = Mapping[Kind, int]
VALUES_AT_ONCE = 2**20


class Inputs(Protocol):
    """What an extractor reads: features, or pixels that stay in their shards until then."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Ints, /) -> Floats: ...


def in_chunks(inputs: Inputs) -> Iterator[Floats]:
    count, *each = inputs.shape
    step = max(1, VALUES_AT_ONCE // int(np.prod(each)))
    return (inputs[np.arange(start, min(start + step, count))] for start in range(0, count, step))


def kind_in(space: Space) -> Kind:
    return "image" if space == "image_a" else space


@dataclass(frozen=True)
class Transition:
    extractors: Mapping[Kind, ConvNet | Head]
    matrix: Floats
    """W, which carries the features of `image` to the space of `image_b`."""

    @property
    def bands(self) -> BandCounts:
        """How many an image of each side must have. The backbone takes any."""
        extractors = self.extractors.items()
        return {kind: len(own.scale.mean) for kind, own in extractors if isinstance(own, ConvNet)}

    def band_fault(self, kind: Kind, count: int) -> str | None:
        if (wanted := self.bands.get(kind, count)) == count:
            return None
        return f"it has {count} band(s), and the model's {kind} has {wanted}"

    def embed(self, kind: Kind, inputs: Inputs) -> Floats:
        return np.concatenate([self.extractors[kind](chunk) for chunk in in_chunks(inputs)])

    def carry(self, vectors: Floats, kind: Kind, to: Kind) -> Floats:
        """x→ = Wx, or z← = W⁻¹z.

        Among unit vectors, the nearest to it has the largest inner product, whatever its length.
        """
        if kind == to:
            return vectors
        return normalise(vectors @ (self.matrix if kind == "image" else self._inverse).T)

    def match(self, query: Items, found: Comparison) -> Floats:
        """Of a query that has been carried into the items' space."""
        return found.vectors

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.inv(self.matrix), np.float32)

    def to_bytes(self) -> bytes:
        tensors = (pair for kind in SIDES for pair in _flat(kind, self.extractors[kind]))
        return safetensors.numpy.save(dict([*tensors, *_flat("matrix", self.matrix)]))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Transition":
        tensors = safetensors.numpy.load(data)

        def read(group: Any, name: str) -> Any:
            return group(*(tensors[f"{name}.{field}"] for field in group._fields))

        def extractor(kind: Kind) -> ConvNet | Head:
            centre = tensors[f"{kind}.centre"]
            if f"{kind}.scale.mean" not in tensors:
                return Head(centre, read(Transfer, f"{kind}.transfer"))
            convolutions, links = (
                tuple(read(Convolution, f"{kind}.{name}.{n}") for n in range(len(layers)))
                for name, layers in (("convolutions", CONVOLUTIONS), ("links", BLOCKS))
            )
            return ConvNet(read(Scale, f"{kind}.scale"), convolutions, links, centre)

        return cls({kind: extractor(kind) for kind in SIDES}, tensors["matrix"])


def _flat(name: str, value: Any) -> Iterator[tuple[str, Floats]]:
    if not isinstance(value, tuple):
        yield name, np.ascontiguousarray(value, np.float32)
        return
    for field, part in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
        yield from _flat(f"{name}.{field}", part)
