"""The posts of a split as features, with the links between their texts and images."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from corpus.copies import group_copies
from corpus.posts import read_posts, with_outdated
from corpus.records import Post, Split
from corpus.shards import Shard
from corpus.workspace import Workspace
from modeling.engine import Ints
from modeling.features import feature_cache, inputs_of, read_features
from modeling.items import Gatherer, Items, numbered, rows_of
from modeling.terms import Idf, cosines
from modeling.weights import Backbone

NEAR_IDENTICAL = 0.9
MAX_HELD_OUT = {"val": 2_000, "test": 10_000}


class Entry(NamedTuple):
    """What choosing and linking need of a post."""

    id: str
    split: Split
    is_split_given: bool
    label: str | None
    texts: tuple[str, ...]
    images: tuple[str, ...]

    @property
    def pairs(self) -> int:
        return len(self.texts) * len(self.images)


@dataclass(frozen=True)
class Pairs:
    """Rows are in the order of their keys, so nothing depends on how posts fell into shards."""

    entries: Sequence[Entry]
    text_keys: list[str]
    texts: Items
    image_keys: list[str]
    images: Items
    dropped: int = 0
    """Held-out posts left out for sharing an image or a text with training."""

    @cached_property
    def links(self) -> Ints:
        """For each pair: its text's row, its image's row, and its post's or class's number."""
        text_rows, image_rows = numbered(self.text_keys), numbered(self.image_keys)
        groups: dict[tuple[str, str], int] = {}
        links = [
            (text_rows[text], image_rows[image], groups.setdefault(group, len(groups)))
            for entry in self.entries
            for group in [("class", entry.label) if entry.label else ("post", entry.id)]
            for text in entry.texts
            for image in entry.images
        ]
        return np.array(links, np.int64).reshape(-1, 3)

    @cached_property
    def matches(self) -> Any:
        """Sparse, with a row for each text and a column for each image."""
        texts, images, _ = self.links.T
        shape = (len(self.texts), len(self.images))
        return sparse.csr_array((np.ones(len(texts), bool), (texts, images)), shape)

    def only(self, entries: Sequence[Entry], dropped: int = 0) -> "Pairs":
        texts, images = _keys(entries)
        return Pairs(
            entries,
            texts,
            self.texts[rows_of(texts, self.text_keys)],
            images,
            self.images[rows_of(images, self.image_keys)],
            dropped,
        )


class Splits:
    """The current posts of some shards."""

    def __init__(self, workspace: Workspace, shard_names: Sequence[str]) -> None:
        self._workspace = workspace
        self._units = with_outdated(workspace.shards, shard_names)
        entries = (
            _entry(post, readable)
            for unit, outdated in self._units
            for readable in [set(Shard(unit).images["sha256"].to_pylist())]
            for post in read_posts(unit, without=outdated)
        )
        self.entries = sorted(entry for entry in entries if entry.texts or entry.images)
        self.pairs = sum(entry.pairs for entry in self.entries)

    def load(self, backbone: Backbone, held_out: Split, max_posts: int) -> tuple[Pairs, Pairs]:
        """The posts that a model is fitted on, and the held-out ones that may judge it."""
        training = [entry for entry in self.entries if entry.split == "train"]
        has_pairs = any(entry.pairs for entry in training)
        fitted = _sample(training if has_pairs else self.entries, max_posts)
        candidates = [entry for entry in self.entries if entry.split == held_out and entry.pairs]
        candidates = _sample(candidates, MAX_HELD_OUT[held_out])
        both = self.features(backbone, [*fitted, *candidates])
        fitting, judging = both.only(fitted), both.only(candidates)
        kept = self._unseen(judging, fitting) if has_pairs else candidates
        return fitting, judging.only(kept, dropped=len(candidates) - len(kept))

    def features(self, backbone: Backbone, entries: Sequence[Entry]) -> Pairs:
        cache = feature_cache(self._workspace.store, backbone)
        located = cache.locate({k for unit, _ in self._units for k in inputs_of(Shard(unit)).keys})
        text_keys, image_keys = _keys(entries)
        texts, images = Gatherer(text_keys), Gatherer(image_keys)
        for unit, _ in self._units:
            shard = Shard(unit)
            shard_texts, shard_images = read_features(shard, cache, located)
            texts.take(shard.texts["key"].to_pylist(), shard_texts)
            images.take(shard.images["sha256"].to_pylist(), shard_images)
        return Pairs(entries, text_keys, texts.items(), image_keys, images.items())

    def _unseen(self, held_out: Pairs, training: Pairs) -> list[Entry]:
        """Drops reposts of training posts, except where the user chose the split."""
        if all(entry.is_split_given for entry in held_out.entries):
            return list(held_out.entries)
        seen = _repeated_texts(held_out, training) | self._repeated_images(held_out, training)
        return [
            entry
            for entry in held_out.entries
            if entry.is_split_given or seen.isdisjoint(entry.texts + entry.images)
        ]

    def _repeated_images(self, held_out: Pairs, training: Pairs) -> set[str]:
        """At any size."""
        keys = [*training.image_keys, *held_out.image_keys]
        signatures = dict.fromkeys(keys, b"")
        for unit, _ in self._units:
            rows = Shard(unit).images.select(["sha256", "signature"]).to_pydict().values()
            signatures |= {key: one for key, one in zip(*rows, strict=True) if key in signatures}
        firsts = group_copies([signatures[key] for key in keys])
        return {
            key for key, first in zip(keys, firsts, strict=True) if first < len(training.images)
        }


def _entry(post: Post, readable: Collection[str]) -> Entry:
    texts = tuple(text.key for text in post.titled_texts)
    images = tuple(media.sha256 for media in post.images if media.sha256 in readable)
    return Entry(post.id, post.assigned_split, post.split is not None, post.label, texts, images)


def _sample(entries: Iterable[Entry], size: int) -> list[Entry]:
    """Pairs first; ids are hashes, so the lowest are a fair sample that changes little."""
    return sorted(heapq.nsmallest(size, entries, key=lambda entry: (not entry.pairs, entry.id)))


def _keys(entries: Sequence[Entry]) -> tuple[list[str], list[str]]:
    texts = {text for entry in entries for text in entry.texts}
    return sorted(texts), sorted({image for entry in entries for image in entry.images})


def _repeated_texts(held_out: Pairs, training: Pairs) -> set[str]:
    idf = Idf.fit(training.texts.terms)
    seen_terms, held_terms = idf.weigh(training.texts.terms), idf.weigh(held_out.texts.terms)
    nearest = np.zeros(len(held_out.texts))
    for start in range(0, len(training.texts), 2048):
        similar = cosines(held_terms, seen_terms[start : start + 2048])
        nearest = np.maximum(nearest, similar.max(axis=1))
    return {held_out.text_keys[row] for row in np.flatnonzero(nearest >= NEAR_IDENTICAL)}
