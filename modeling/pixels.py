"""The images of either modality as an extractor reads them, from shards or from a query's file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corpus.cache import Cache
from corpus.errors import WorkspaceError
from corpus.media import decode, to_shard_bands, to_shard_jpeg
from corpus.rasters import from_npz, resized
from corpus.records import Kind
from corpus.settings import ShardSettings, TrainSettings
from corpus.shards import BANDS_TAR, TARS, Part, Shard
from corpus.units import Unit
from modeling.engine import Floats, Ints
from modeling.items import rows_of, to_matrix
from modeling.transition import Inputs

PICTURE_BANDS = 3


class StoredImage(NamedTuple):
    shard: Unit
    tar: str
    part: Part
    """Its bands or, if it is an ordinary picture, its JPEG."""
    bands: int
    feature_key: str

    def read(self, size: int) -> Floats:
        return _pixels(self.part.read(self.shard, self.tar), self.tar == BANDS_TAR, size)


@dataclass(frozen=True)
class Pixels:
    images: Sequence[StoredImage]
    size: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.images), self.images[0].bands, self.size, self.size

    def __getitem__(self, rows: Ints) -> Floats:
        return np.stack([self.images[row].read(self.size) for row in rows])


def stored_images(shard: Shard, kind: Kind) -> dict[str, StoredImage]:
    """By SHA-256."""
    found = {}
    for key, jpeg in shard.pictures(kind).items():
        count, part = shard.bands.get(key, (PICTURE_BANDS, jpeg))
        tar = BANDS_TAR if key in shard.bands else TARS[kind]
        found[key] = StoredImage(shard.unit, tar, part, count, jpeg.sha256)
    return found


def inputs_for(
    images: Sequence[StoredImage],
    settings: TrainSettings,
    cache: Cache,
    located: Mapping[str, str] | None = None,
) -> Inputs:
    """For the settings' extractor. There must be some images."""
    if settings.extractor == "scratch":
        return Pixels(images, settings.input_size)
    wanted = [image.feature_key for image in images]
    located = located or cache.locate(wanted)
    if any(key not in located for key in wanted):
        raise WorkspaceError("some images have not been encoded; run `tuwen embed`")
    keys, values = cache.read({key: located[key] for key in wanted})
    return to_matrix(values)[rows_of(wanted, keys)]


def query_pixels(data: bytes, settings: ShardSettings, size: int) -> Floats:
    """Just what the same file would give through a shard."""
    if bands := to_shard_bands(data, settings):
        return _pixels(bands[1], True, size)
    return _pixels(to_shard_jpeg(data, settings), False, size)


def _pixels(data: bytes, has_bands: bool, size: int) -> Floats:
    bands = from_npz(data) if has_bands else np.asarray(decode(data, size)).transpose(2, 0, 1)
    return resized(bands, (size, size))
