"""The posts of a split as two image modalities, which match where they share a class or a post."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from corpus.posts import read_posts
from corpus.records import Kind, Split
from corpus.settings import TrainSettings
from corpus.shards import Shard
from corpus.store import Store
from modeling.features import feature_cache
from modeling.items import numbered
from modeling.metrics import Direction
from modeling.pairs import Splits
from modeling.pixels import StoredImage, inputs_for, stored_images
from modeling.transition import SIDES, BandCounts, Inputs, Transition
from modeling.weights import Backbone


class Row(NamedTuple):
    """A post with an `image`, an `image_b` or both."""

    id: str
    split: Split
    is_split_given: bool
    label: str | None
    keys: dict[Kind, tuple[str, ...]]

    @property
    def group(self) -> tuple[str, str]:
        return ("class", self.label) if self.label else ("post", self.id)

    @property
    def checksums(self) -> set[str]:
        return {key for keys in self.keys.values() for key in keys}


class Side(NamedTuple):
    keys: list[str]
    inputs: Inputs
    groups: Any
    """Sparse, with a row for each image and a column for each class or unlabelled post."""


@dataclass(frozen=True)
class Sides:
    """Every group has images on both sides."""

    rows: Sequence[Row]
    by_kind: Mapping[Kind, Side]
    classes: int
    """They are the first of the groups."""

    def directions(self, model: Transition) -> tuple[Direction, Direction]:
        """From `image` to `image_b`, and back."""
        vectors = {kind: model.embed(kind, side.inputs) for kind, side in self.by_kind.items()}

        def direction(kind: Kind, to: Kind) -> Direction:
            carried = model.carry(vectors[kind], kind, to)
            matches = self.by_kind[kind].groups @ self.by_kind[to].groups.T
            return Direction(lambda rows: carried[rows] @ vectors[to].T, matches)

        return direction(*SIDES), direction(*SIDES[::-1])


class SideSource:
    """Chooses among the rows of some shards, and finds their images."""

    def __init__(self, store: Store, splits: Splits, backbone: Backbone) -> None:
        self._cache = feature_cache(store, backbone)
        self._rows = read_rows(splits)
        self._images: dict[Kind, dict[str, StoredImage]] = {kind: {} for kind in SIDES}
        for shard in (Shard(unit) for unit, _ in splits.units):
            for kind in SIDES:
                self._images[kind] |= stored_images(shard, kind)

    def usual_bands(self) -> BandCounts:
        """Of each side, the count that most of its training images have."""
        rows = matched(row for row in self._rows if row.split == "train")
        counts = {
            kind: Counter(self._images[kind][key].bands for row in rows for key in row.keys[kind])
            for kind in SIDES
        }
        return {kind: max(sorted(own), key=own.__getitem__) for kind, own in counts.items() if own}

    def rows_of(self, split: Split | None, bands: BandCounts) -> list[Row]:
        """Without images of other band counts than those given. None stands for every split."""

        def fitting(kind: Kind, keys: Iterable[str]) -> tuple[str, ...]:
            return tuple(k for k in keys if bands.get(kind) in (None, self._images[kind][k].bands))

        return [
            row._replace(keys={kind: fitting(kind, keys) for kind, keys in row.keys.items()})
            for row in self._rows
            if split in (None, row.split)
        ]

    def unseen(self, rows: Iterable[Row]) -> list[Row]:
        """Drops those that share a file with training, except where the user chose the split."""
        seen = {key for row in self._rows if row.split == "train" for key in row.checksums}
        return [row for row in rows if row.is_split_given or seen.isdisjoint(row.checksums)]

    def load(self, rows: Sequence[Row], settings: TrainSettings) -> Sides:
        """Of some `matched` rows."""
        groups = sorted({row.group for row in rows})
        numbers = {group: number for number, group in enumerate(groups)}

        def side(kind: Kind) -> Side:
            members = {(key, numbers[row.group]) for row in rows for key in row.keys[kind]}
            places = numbered(sorted({key for key, _ in members}))
            at = np.array(sorted((places[key], group) for key, group in members)).T
            marked = sparse.csr_array((np.ones(len(members), bool), at), (len(places), len(groups)))
            images = [self._images[kind][key] for key in places]
            return Side(list(places), inputs_for(images, settings, self._cache), marked)

        classes = sum(what == "class" for what, _ in groups)
        return Sides(rows, {kind: side(kind) for kind in SIDES}, classes)


def read_rows(splits: Splits) -> list[Row]:
    """In the order of their ids."""
    rows = []
    for unit, outdated in splits.units:
        readable = {kind: set(Shard(unit).checksums(kind)) for kind in SIDES}
        for post in read_posts(unit, without=outdated):
            keys = {
                kind: tuple(item.sha256 for item in post.media_of(kind) if item.sha256 in own)
                for kind, own in readable.items()
            }
            rows.append(Row(post.id, post.assigned_split, post.split is not None, post.label, keys))
    return sorted(row for row in rows if row.checksums)


def matched(rows: Iterable[Row], most: int | None = None) -> list[Row]:
    """Those whose group has both sides. Ids are hashes, so the lowest are a fair sample."""
    filled = [row for row in rows if row.checksums]
    first, second = ({row.group for row in filled if row.keys[kind]} for kind in SIDES)
    kept = [row for row in filled if row.group in first and row.group in second]
    if most is None or len(kept) <= most:
        return kept
    return matched(heapq.nsmallest(most, kept, key=lambda row: row.id))
