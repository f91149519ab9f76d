"""Make a segment out of shards' vectors, or out of what is left of an older segment."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus.keys import Keys, to_keys
from corpus.mapping import to_arrow
from corpus.parquet import read_parquet
from corpus.posts import POSTS, to_table
from corpus.records import Post
from corpus.shards import Shard
from corpus.units import Unit, Units
from modeling.items import Items, numbered
from modeling.transition import kind_in
from modeling.vectors import read_other_vectors, read_vectors
from retrieval.duplicates import miniatures
from retrieval.gallery import Name, gallery_files, to_rows
from retrieval.segment import (
    ABSENT,
    LINKS,
    MEDIA_KEYS,
    POST_ROWS,
    SEGMENT_POSTS,
    SPACES,
    STAMPS,
    Segment,
    each_post,
)

EXACT_ROWS = 32_768
"""A larger segment is compressed, and searched approximately."""
ROWS_AT_ONCE = 32_768


class Rows(NamedTuple):
    gallery: Name
    keys: list[str]
    items: Items
    details: pa.Table


class Piece(NamedTuple):
    """Some posts, and a reader of rows among which are their texts and their readable media."""

    posts: pa.Table
    read: Callable[[], Iterator[Rows]]

    @classmethod
    def of_shard(cls, unit: Unit, vectors: Unit, stamps: Keys) -> "Piece":
        posts = read_parquet(unit, POSTS)
        posts = posts.filter(np.isin(to_keys(posts["stamp"].to_pylist()), stamps))
        return cls(posts, partial(_rows_of_shard, unit, vectors))

    @classmethod
    def of_segment(cls, segment: Segment, posts: list[Post]) -> "Piece":
        """`posts` are some of its own, perhaps with fewer media."""
        return cls(to_table(posts), partial(_rows_of_segment, segment))


def commit_segment(segments: Units, name: str, pieces: Sequence[Piece]) -> None:
    """Only one piece's vectors are in memory at their full size."""
    posts = pa.concat_tables(piece.posts for piece in pieces).sort_by("id")
    size = POST_ROWS * len(posts) + (pc.sum(posts["pairs"]).as_py() or 0)
    compress = size > EXACT_ROWS
    keys = list(map(_keys_of, each_post(posts)))
    missing = {(gallery, key) for own in keys for gallery in own for key in own[gallery]}
    parts: dict[Name, list[pa.Table]] = defaultdict(list)
    for piece in pieces:
        for gallery, own, items, details in piece.read():
            is_new = np.array([(gallery, key) in missing for key in own], bool)
            missing.difference_update(product([gallery], own))
            if is_new.any() or gallery in ("text", "image"):
                parts[gallery].append(to_rows(own, items, details, compress).filter(is_new))
    files = {SEGMENT_POSTS: to_arrow(posts)}
    rows: dict[Name, dict[str, int]] = {}
    for gallery in [gallery for gallery in ("text", *SPACES) if gallery in parts]:
        table = pa.concat_tables(parts.pop(gallery))
        rows[gallery] = numbered(table["key"].to_pylist())
        files |= gallery_files(gallery, table)
        pa.default_memory_pool().release_unused()
    links = np.array(list(_links(keys, rows)), np.int32).reshape(-1, 3)
    files[LINKS] = to_arrow(pa.table(list(links.T), names=["post", "text", "media"]))
    files[STAMPS] = to_keys(posts["stamp"].to_pylist()).tobytes()
    files[MEDIA_KEYS] = to_keys(key for space in SPACES for key in rows.get(space, ())).tobytes()
    counts = {gallery: len(own) for gallery, own in rows.items()} | {
        "posts": len(posts),
        "rows": size,
    }
    segments.commit(name, files, counts, details={"is_compressed": compress})


def _rows_of_shard(unit: Unit, vectors: Unit) -> Iterator[Rows]:
    shard, (texts, images) = Shard(unit), read_vectors(vectors)
    writing = shard.writing

    def details(keys: list[str]) -> pa.Table:
        return pa.table({"ocr": pa.array(map(writing.get, keys), pa.string())})

    own, small = shard.checksums("image"), miniatures(shard.images["signature"].to_pylist())
    yield Rows("text", shard.texts["key"].to_pylist(), texts, pa.table({}))
    yield Rows("image", own, images, details(own).append_column("miniature", [small]))
    for space, (keys, items) in read_other_vectors(vectors).items():
        yield Rows(space, keys, items, details(keys))


def _rows_of_segment(segment: Segment) -> Iterator[Rows]:
    for gallery in (segment.texts, *segment.galleries.values()):
        for start in range(0, max(1, len(gallery)), ROWS_AT_ONCE):
            table = gallery.table.slice(start, ROWS_AT_ONCE)
            items = gallery.items(np.arange(start, start + len(table)))
            yield Rows(gallery.name, table["key"].to_pylist(), items, table)


def _keys_of(post: Post) -> dict[Name, list[str]]:
    keys: dict[Name, list[str]] = {"text": [text.key for text in post.titled_texts]}
    for space in SPACES:
        if media := post.media_of(kind_in(space)):
            keys[space] = [item.sha256 for item in media]
    return keys


def _links(
    posts: Sequence[Mapping[Name, list[str]]], rows: Mapping[Name, Mapping[str, int]]
) -> Iterator[tuple[int, int, int]]:
    """Each text of a post with each of its media, whose galleries are numbered through."""
    spaces = [space for space in SPACES if space in rows]
    starts = np.cumsum([0, *(len(rows[space]) for space in spaces)]).tolist()
    for post, keys in enumerate(posts):
        texts = [rows["text"][key] for key in keys["text"]]
        media = [
            start + rows[space][key]
            for space, start in zip(spaces, starts, strict=False)
            for key in keys.get(space, ())
            if key in rows[space]
        ]
        if texts or media:
            yield from product([post], texts or [ABSENT], media or [ABSENT])
