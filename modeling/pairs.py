"""The posts of a split as features, with the links between their texts and images."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from corpus.copies import group_copies
from corpus.errors import InputError
from corpus.posts import read_posts, with_outdated
from corpus.records import CAPTIONED, Kind, Post, Split
from corpus.shards import Shard
from corpus.workspace import Workspace
from modeling.engine import Ints
from modeling.features import (
    audio_cache,
    feature_cache,
    inputs_of,
    read_clip_features,
    read_features,
)
from modeling.items import Gatherer, Items, numbered, rows_of
from modeling.terms import Idf, cosines
from modeling.weights import Backbone

NEAR_IDENTICAL = 0.9
MAX_HELD_OUT = {"val": 2_000, "test": 10_000}
MIN_CLASS_NAME_USES = 3
JUDGEMENTS = {"entailment", "neutral", "contradiction"}


class Entry(NamedTuple):
    """What choosing and linking need of a post."""

    id: str
    split: Split
    is_split_given: bool
    label: str | None
    texts: tuple[str, ...]
    images: tuple[str, ...]
    """Or its videos, or its sounds."""
    is_judged: bool = False
    """Its label says whether the image entails the text, and is no class."""

    @property
    def pairs(self) -> int:
        return len(self.texts) * len(self.images)

    @property
    def positives(self) -> int:
        """The pairs that are trained and measured on."""
        is_denied = self.is_judged and (self.label or "").lower() != "entailment"
        return 0 if is_denied else self.pairs

    @property
    def group(self) -> tuple[str, str]:
        return ("class", self.label) if self.label and not self.is_judged else ("post", self.id)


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
    matches_classes: bool = True
    """Off for training, which has the classes in `links` and may be too large to square."""

    @cached_property
    def links(self) -> Ints:
        """For each pair: its text's row, its image's row, and its post's or class's number."""
        text_rows, image_rows = numbered(self.text_keys), numbered(self.image_keys)
        groups: dict[tuple[str, str], int] = {}
        links = [
            (text_rows[text], image_rows[image], groups.setdefault(entry.group, len(groups)))
            for entry in self.entries
            if entry.positives
            for text in entry.texts
            for image in entry.images
        ]
        return np.array(links, np.int64).reshape(-1, 3)

    @cached_property
    def matches(self) -> Any:
        """Sparse, with a row for each text and a column for each image of its post or class."""
        texts, images, groups = self.links.T
        if not self.matches_classes:
            return _marked(texts, images, (len(self.texts), len(self.images)))
        count = int(groups.max(initial=0)) + 1
        of_texts = _marked(texts, groups, (len(self.texts), count))
        return of_texts @ _marked(groups, images, (count, len(self.images)))

    @property
    def keys(self) -> list[str]:
        """Those by which `forget` names its posts and their media."""
        return [*(entry.id for entry in self.entries), *self.image_keys]

    def paired(self) -> "Pairs":
        """The other posts count only for the statistics, and need no views."""
        return self.only([entry for entry in self.entries if entry.positives])

    def only(self, entries: Sequence[Entry], dropped: int = 0) -> "Pairs":
        texts, images = _keys(entries)
        return Pairs(
            entries,
            texts,
            self.texts[rows_of(texts, self.text_keys)],
            images,
            self.images[rows_of(images, self.image_keys)],
            dropped,
            self.matches_classes,
        )


class Splits:
    """The current posts of some shards."""

    def __init__(self, workspace: Workspace, shard_names: Sequence[str]) -> None:
        self._workspace = workspace
        self.units = with_outdated(workspace.shards, shard_names)
        found: dict[Kind, list[tuple[str, Entry]]] = {kind: [] for kind in CAPTIONED}
        labels: dict[str, set[str]] = defaultdict(set)
        for unit, outdated in self.units:
            readable = {kind: set(Shard(unit).checksums(kind)) for kind in CAPTIONED}
            for post in read_posts(unit, without=outdated):
                labels[post.source].update([post.label.lower()] if post.label else [])
                for kind, entry in _entries(post, readable):
                    found[kind].append((post.source, entry))
        # Beside "positive" and "negative", or alone, "neutral" is a class like any other.
        judged = {name for name, used in labels.items() if used & (JUDGEMENTS - {"neutral"})}
        self.by_kind = {
            kind: sorted(
                entry._replace(is_judged=True) if entry.label and source in judged else entry
                for source, entry in found[kind]
            )
            for kind in CAPTIONED
            if found[kind] or kind == "image"
        }
        """The posts that have clips of each kind and, under "image", all with a text or image."""
        self.entries = self.by_kind["image"]

    def load(
        self,
        backbone: Backbone,
        held_out: Split,
        max_posts: int,
        kind: Kind = "image",
        has_pair: Callable[[Entry], bool] = lambda entry: entry.positives > 0,
    ) -> tuple[Pairs, Pairs]:
        """The posts that a model is fitted on, and the held-out ones that may judge it."""
        if kind not in self.by_kind:
            raise InputError(f"no prepared post has readable {kind}")
        entries = self.by_kind[kind]
        training = [entry for entry in entries if entry.split == "train"]
        has_pairs = any(map(has_pair, training))
        fitted = _sample(training if has_pairs else entries, max_posts, has_pair)
        candidates = [entry for entry in entries if entry.split == held_out and has_pair(entry)]
        candidates = _sample(candidates, MAX_HELD_OUT[held_out], has_pair)
        both = self.features(backbone, [*fitted, *candidates], kind)
        fitting, judging = replace(both.only(fitted), matches_classes=False), both.only(candidates)
        kept = self._unseen(judging, fitting, kind) if has_pairs else candidates
        return fitting, judging.only(kept, dropped=len(candidates) - len(kept))

    def features(self, backbone: Backbone, entries: Sequence[Entry], kind: Kind = "image") -> Pairs:
        store = self._workspace.store
        cache = feature_cache(store, backbone)
        units = [u for u, _ in self.units if kind == "image" or kind in Shard(u).clip_kinds]
        located = cache.locate({key for unit in units for key in inputs_of(Shard(unit)).keys})
        if kind == "audio" and backbone.audio is None:
            raise InputError("the model was made before there was audio; run `tuwen run`")
        if kind != "image" and backbone.audio:
            sounds = {key for unit in units for key in Shard(unit).sounds}
            located |= audio_cache(store, backbone.audio).locate(sounds)
        text_keys, image_keys = _keys(entries)
        texts, images = Gatherer(text_keys), Gatherer(image_keys)
        for shard in map(Shard, units):
            shard_texts, media = read_features(shard, cache, located)
            if kind != "image":
                media = read_clip_features(shard, kind, store, backbone, located)
            texts.take(shard.texts["key"].to_pylist(), shard_texts)
            images.take(shard.checksums(kind), media)
        return Pairs(entries, text_keys, texts.items(), image_keys, images.items())

    def _unseen(self, held_out: Pairs, training: Pairs, kind: Kind) -> list[Entry]:
        """Drops reposts of training posts, except where the user chose the split."""
        if all(entry.is_split_given for entry in held_out.entries):
            return list(held_out.entries)
        seen = _repeated_texts(held_out, training) - _class_names(training.entries)
        seen.update(training.image_keys)
        if kind == "image":
            seen |= self._repeated_images(held_out, training)
        return [
            entry
            for entry in held_out.entries
            if entry.is_split_given or seen.isdisjoint(entry.texts + entry.images)
        ]

    def _repeated_images(self, held_out: Pairs, training: Pairs) -> set[str]:
        """At any size."""
        keys = [*training.image_keys, *held_out.image_keys]
        signatures = dict.fromkeys(keys, b"")
        for unit, _ in self.units:
            rows = Shard(unit).images.select(["sha256", "signature"]).to_pydict().values()
            signatures |= {key: one for key, one in zip(*rows, strict=True) if key in signatures}
        firsts = group_copies([signatures[key] for key in keys])
        return {
            key for key, first in zip(keys, firsts, strict=True) if first < len(training.images)
        }


def _entries(post: Post, readable: Mapping[Kind, Collection[str]]) -> Iterator[tuple[Kind, Entry]]:
    texts = tuple(text.key for text in post.titled_texts)
    split, is_given = post.assigned_split, post.split is not None
    for kind in CAPTIONED:
        media = tuple(item.sha256 for item in post.media_of(kind) if item.sha256 in readable[kind])
        if media or (texts and kind == "image"):
            yield kind, Entry(post.id, split, is_given, post.label, texts, media)


def _marked(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def _sample(entries: Iterable[Entry], size: int, has_pair: Callable[[Entry], bool]) -> list[Entry]:
    """Pairs first; ids are hashes, so the lowest are a fair sample that changes little."""
    return sorted(heapq.nsmallest(size, entries, key=lambda entry: (not has_pair(entry), entry.id)))


def _keys(entries: Sequence[Entry]) -> tuple[list[str], list[str]]:
    texts = {text for entry in entries for text in entry.texts}
    return sorted(texts), sorted({image for entry in entries for image in entry.images})


def _class_names(entries: Sequence[Entry]) -> set[str]:
    """A text that a class's posts share describes the class, and makes no post a repost."""
    uses = Counter((entry.group, text) for entry in entries for text in set(entry.texts))
    return {text for (_, text), count in uses.items() if count >= MIN_CLASS_NAME_USES}


def _repeated_texts(held_out: Pairs, training: Pairs) -> set[str]:
    idf = Idf.fit(training.texts.terms)
    seen_terms, held_terms = idf.weigh(training.texts.terms), idf.weigh(held_out.texts.terms)
    nearest = np.zeros(len(held_out.texts))
    for start in range(0, len(training.texts), 2048):
        similar = cosines(held_terms, seen_terms[start : start + 2048])
        nearest = np.maximum(nearest, similar.max(axis=1))
    return {held_out.text_keys[row] for row in np.flatnonzero(nearest >= NEAR_IDENTICAL)}
