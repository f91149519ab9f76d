"""The posts of a split as features, with the links between their texts and images."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, filterfalse, islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from corpus.cache import Locations
from corpus.copies import group_copies
from corpus.digests import digest
from corpus.disk_dict import DiskDict
from corpus.errors import InputError
from corpus.posts import read_posts, with_outdated
from corpus.records import CAPTIONED, Kind, Post, Split
from corpus.shards import Shard
from corpus.units import Unit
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
ENTRIES_AT_ONCE = 4096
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


class Stored(NamedTuple):
    """A post's entries of every kind."""

    source: str
    split: Split
    is_split_given: bool
    label: str | None
    texts: tuple[str, ...]
    media: tuple[tuple[Kind, tuple[str, ...]], ...]
    """The readable ones, for each kind that it has an entry of."""


@dataclass(frozen=True)
class Entries:
    """Those of one kind, read from disk in the order of their ids."""

    posts: DiskDict[Stored]
    kind: Kind
    judged_sources: Collection[str]

    def __iter__(self) -> Iterator[Entry]:
        for key, (source, split, is_given, label, texts, media) in self.posts.scan("key"):
            is_judged = bool(label) and source in self.judged_sources
            for kind, own in media:
                if kind == self.kind:
                    yield Entry(key, split, is_given, label, texts, own, is_judged)


class Splits:
    """The current posts of some shards."""

    def __init__(self, workspace: Workspace, shard_names: Sequence[str]) -> None:
        self._workspace = workspace
        self.units = with_outdated(workspace.shards, shard_names)
        kinds: set[Kind] = {"image"}
        judged: set[str] = set()

        def noted() -> Iterator[tuple[str, Stored]]:
            for posts in workspace.store.map(lambda own: _read(*own), self.units):
                for key, post in posts.items():
                    # Beside "positive" and "negative", or alone, "neutral" is just a class.
                    if post.label and post.label.lower() in JUDGEMENTS - {"neutral"}:
                        judged.add(post.source)
                    if post.media:
                        kinds.update(kind for kind, _ in post.media)
                        yield key, post

        self._posts = DiskDict(Stored._make, noted())
        self.by_kind: dict[Kind, Iterable[Entry]] = {
            kind: Entries(self._posts, kind, judged) for kind in CAPTIONED if kind in kinds
        }
        """The posts that have clips of each kind and, under "image", all with a text or image."""

    @property
    def posts(self) -> int:
        """Those that have an entry of any kind."""
        return len(self._posts)

    @property
    def name(self) -> str:
        """Of the entries, wherever they are stored."""
        hasher = hashlib.sha256()
        for kind, entries in self.by_kind.items():
            rest = iter(entries)
            while some := list(islice(rest, ENTRIES_AT_ONCE)):
                hasher.update(digest(kind, some).encode())
        return hasher.hexdigest()

    @cached_property
    def entries(self) -> list[Entry]:
        """Those under "image", which are from then on held in memory."""
        self.by_kind["image"] = entries = list(self.by_kind["image"])
        return entries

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
        has_pairs = any(entry.split == "train" and has_pair(entry) for entry in entries)

        def fittable() -> Iterator[Entry]:
            return (entry for entry in entries if entry.split == "train" or not has_pairs)

        # Pairs first; ids are hashes, so the lowest are a fair sample that changes little.
        preferred = chain(filter(has_pair, fittable()), filterfalse(has_pair, fittable()))
        fitted = sorted(islice(preferred, max_posts))
        paired = (entry for entry in entries if entry.split == held_out and has_pair(entry))
        candidates = list(islice(paired, MAX_HELD_OUT[held_out]))
        both = self.features(backbone, [*fitted, *candidates], kind)
        fitting, judging = replace(both.only(fitted), matches_classes=False), both.only(candidates)
        kept = self._unseen(judging, fitting, kind) if has_pairs else candidates
        return fitting, judging.only(kept, dropped=len(candidates) - len(kept))

    def features(self, backbone: Backbone, entries: Iterable[Entry], kind: Kind = "image") -> Pairs:
        store, entries = self._workspace.store, list(entries)
        if kind == "audio" and backbone.audio is None:
            raise InputError("the model was made before there was audio; run `tuwen run`")
        cache = feature_cache(store, backbone)
        locations, audio = Locations(cache), backbone.audio if kind != "image" else None
        sounds = Locations(audio_cache(store, audio)) if audio else None
        text_keys, image_keys = _keys(entries)
        texts, images = Gatherer(text_keys), Gatherer(image_keys)
        wanted = {*text_keys, *image_keys}
        units = [u for u, _ in self.units if kind == "image" or kind in Shard(u).clip_kinds]
        for place, (shard, own_texts, own_media) in enumerate(
            store.map(lambda unit: _with_keys(Shard(unit), kind), units)
        ):
            if place and wanted.isdisjoint(own_texts + own_media):
                continue  # the first is taken regardless, since it tells how wide a vector is
            wanted.difference_update(own_texts, own_media)
            located = locations.locate(inputs_of(shard).keys)
            located |= sounds.locate(shard.sounds) if sounds else {}
            shard_texts, media = read_features(shard, cache, located)
            if kind != "image":
                media = read_clip_features(shard, kind, store, backbone, located)
            texts.take(own_texts, shard_texts)
            images.take(own_media, media)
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
        for table in self._workspace.store.map(lambda own: Shard(own[0]).images, self.units):
            rows = table.select(["sha256", "signature"]).to_pydict().values()
            signatures |= {key: one for key, one in zip(*rows, strict=True) if key in signatures}
        firsts = group_copies([signatures[key] for key in keys])
        return {
            key for key, first in zip(keys, firsts, strict=True) if first < len(training.images)
        }


def _read(unit: Unit, outdated: Collection[str]) -> dict[str, Stored]:
    readable = {kind: set(Shard(unit).checksums(kind)) for kind in CAPTIONED}
    return {post.id: _stored(post, readable) for post in read_posts(unit, without=outdated)}


def _stored(post: Post, readable: Mapping[Kind, Collection[str]]) -> Stored:
    texts = tuple(text.key for text in post.titled_texts)
    media = []
    for kind in CAPTIONED:
        own = tuple(item.sha256 for item in post.media_of(kind) if item.sha256 in readable[kind])
        if own or (texts and kind == "image"):
            media.append((kind, own))
    is_given = post.split is not None
    return Stored(post.source, post.assigned_split, is_given, post.label, texts, tuple(media))


def _with_keys(shard: Shard, kind: Kind) -> tuple[Shard, list[str], list[str]]:
    return shard, shard.texts["key"].to_pylist(), shard.checksums(kind)


def _marked(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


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
