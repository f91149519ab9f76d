"""A segment: the searchable form of some versions of posts. An index is a list of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpus.marks import Marks
from corpus.parquet import read_parquet, to_parquet
from corpus.posts import POSTS, from_table, to_table
from corpus.records import Kind, Post
from corpus.shards import Shard
from corpus.units import Unit, Units
from modeling.engine import Ints
from modeling.items import Gatherer, Items, numbered
from modeling.transition import OTHER_SPACES, Space, kind_in
from modeling.vectors import Embedded, read_other_vectors, read_vectors
from retrieval.gallery import Gallery, gallery_files

IMAGES = "image_ids.parquet"
CLIP_IDS = "clip_ids.parquet"
LINKS = "links.parquet"
LINKS_SCHEMA = pa.schema(dict.fromkeys(("post", "text", "image"), pa.int32()))
ABSENT = -1
SPACES: tuple[Space, ...] = ("image", *OTHER_SPACES)


class Piece(NamedTuple):
    """Some posts, and rows among which are their texts and their readable media."""

    posts: list[Post]
    text_keys: list[str]
    texts: Items
    writing: dict[str, str | None]
    """By the media's SHA-256."""
    media: dict[Space, Embedded]

    @classmethod
    def of_shard(cls, unit: Unit, vectors: Unit, stamps: Collection[str]) -> "Piece":
        shard, (texts, images) = Shard(unit), read_vectors(vectors)
        posts = _posts_among(read_parquet(unit, POSTS), stamps)
        media = read_other_vectors(vectors)
        media["image"] = shard.checksums("image"), images
        return cls(posts, shard.texts["key"].to_pylist(), texts, shard.writing, media)

    @classmethod
    def of_segment(cls, unit: Unit, posts: list[Post]) -> "Piece":
        """`posts` are some of its own, perhaps with fewer media."""
        segment = Segment(unit, ())
        keys = _text_keys(from_table(segment.posts))
        media = {
            kind: (segment.checksums[rows.start : rows.stop], gallery.items(np.arange(len(rows))))
            for kind, gallery in segment.galleries.items()
            for rows in [segment.rows[kind]]
        }
        return cls(posts, keys, segment.texts.items(np.arange(len(keys))), segment.writing, media)


def commit_segment(segments: Units, name: str, pieces: Sequence[Piece]) -> None:
    posts = sorted((post for piece in pieces for post in piece.posts), key=lambda post: post.id)
    writing = {key: text for piece in pieces for key, text in piece.writing.items()}
    text_keys = _text_keys(posts)
    texts = Gatherer(text_keys)
    for piece in pieces:
        texts.take(piece.text_keys, piece.texts)
    files = gallery_files("text", texts.items())
    keys: dict[Space, list[str]] = {}
    for kind in SPACES:
        parts = [piece.media[kind] for piece in pieces if kind in piece.media]
        shown = {media.sha256 for post in posts for media in post.media_of(kind_in(kind))}
        keys[kind] = sorted(shown & {key for checksums, _ in parts for key in checksums})
        if keys[kind] or kind == "image":
            gathered = Gatherer(keys[kind])
            for part in parts:
                gathered.take(*part)
            files |= gallery_files(kind, gathered.items())
    links = np.array(list(_links(posts, text_keys, keys)), np.int32).reshape(-1, 3)
    image_ids = {"sha256": keys["image"], "ocr": [writing[key] for key in keys["image"]]}
    if clips := [
        {"kind": kind, "sha256": key, "ocr": writing.get(key)}
        for kind in OTHER_SPACES
        for key in keys[kind]
    ]:
        files[CLIP_IDS] = to_parquet(pa.Table.from_pylist(clips))
    files[POSTS] = to_parquet(to_table(posts))
    files[IMAGES] = to_parquet(
        pa.table(image_ids, pa.schema(dict.fromkeys(image_ids, pa.string())))
    )
    files[LINKS] = to_parquet(pa.table(list(links.T), schema=LINKS_SCHEMA))
    segments.commit(name, files, {"posts": len(posts)})


def _posts_among(table: pa.Table, stamps: Collection[str]) -> list[Post]:
    return from_table(table.filter([stamp in stamps for stamp in table["stamp"].to_pylist()]))


def _text_keys(posts: Sequence[Post]) -> list[str]:
    return sorted({text.key for post in posts for text in post.titled_texts})


def _links(
    posts: Sequence[Post], text_keys: list[str], keys: Mapping[Space, list[str]]
) -> Iterator[tuple[int, int, int]]:
    """Each text of a post with each of its media, as row numbers. Clips follow the images."""
    text_rows = numbered(text_keys)
    media_rows = numbered(f"{kind} {key}" for kind in SPACES for key in keys[kind])
    for row, post in enumerate(posts):
        texts = [text_rows[text.key] for text in post.titled_texts]
        names = (
            f"{kind} {m.sha256}" for m in post.media for kind in SPACES if kind_in(kind) == m.kind
        )
        images = [media_rows[name] for name in names if name in media_rows]
        if texts or images:
            yield from product([row], texts or [ABSENT], images or [ABSENT])


class Listing:
    """A segment without its vectors."""

    def __init__(self, unit: Unit, hidden: Collection[str] = ()) -> None:
        """`hidden` are the stamps of posts that are not to be found."""
        self.posts = read_parquet(unit, POSTS)
        self._image_ids = read_parquet(unit, IMAGES)
        has_clips = CLIP_IDS in unit.manifest.files
        self._clips = read_parquet(unit, CLIP_IDS).to_pylist() if has_clips else []
        self.rows: dict[Space, range] = {"image": range(len(self._image_ids))}
        """Those that `links` has for the media of each kind."""
        for kind in OTHER_SPACES:
            if count := sum(clip["kind"] == kind for clip in self._clips):
                start = sum(map(len, self.rows.values()))
                self.rows[kind] = range(start, start + count)
        columns = [column.to_numpy() for column in read_parquet(unit, LINKS).columns]
        self.links: Ints = np.stack(columns).astype(np.int64)
        """Three rows: each link's post, text and image or clip."""
        if hidden:
            self._keep_posts([stamp not in hidden for stamp in self.posts["stamp"].to_pylist()])

    @property
    def writing(self) -> dict[str, str | None]:
        ocr = [*self._image_ids["ocr"].to_pylist(), *(clip["ocr"] for clip in self._clips)]
        return dict(zip(self.checksums, ocr, strict=True))

    @cached_property
    def checksums(self) -> list[str]:
        """Row for row."""
        return [*self._image_ids["sha256"].to_pylist(), *(clip["sha256"] for clip in self._clips)]

    @property
    def searchable(self) -> tuple[int, dict[Space, set[str]]]:
        """How many posts, and which media."""
        posts, _, media = self.links
        shown = np.unique(media).tolist()
        return len(np.unique(posts)), {
            kind: {self.checksums[row] for row in shown if row in rows}
            for kind, rows in self.rows.items()
        }

    def censored_posts(self, marks: Marks) -> list[tuple[Post, Post | None]]:
        """Each post, beside what may be shown of it."""
        shown = {key for key, text in self.writing.items() if marks.has_phrase_of(text)}
        marks |= Marks(images=frozenset(shown))
        return [(post, marks.censor(post)) for post in from_table(self.posts)]

    def hide(self, marks: Marks, held: Collection[str]) -> None:
        if marks:
            self._hide_forgotten(marks)
        if held:
            rows = [row for row, key in enumerate(self.checksums) if key in held]
            self.links[2, np.isin(self.links[2], rows)] = ABSENT
        self.links = self.links[:, (self.links[1:] != ABSENT).any(axis=0)]

    def _hide_forgotten(self, marks: Marks) -> None:
        allowed = [post for _, post in self.censored_posts(marks)]
        self._keep_posts([post is not None for post in allowed])
        media = [{item.sha256 for item in post.media} if post else set() for post in allowed]
        for link, (row, _, image) in enumerate(self.links.T.tolist()):
            if image != ABSENT and self.checksums[image] not in media[row]:
                self.links[2, link] = ABSENT

    def _keep_posts(self, is_kept: list[bool]) -> None:
        self.links = self.links[:, np.array(is_kept, bool)[self.links[0]]]

    def post(self, row: int) -> Post:
        return from_table(self.posts.slice(row, 1))[0]

    def media(self, row: int) -> tuple[Kind, str, str | None]:
        """Its kind, its SHA-256 and its writing."""
        if row not in self.rows["image"]:
            clip = self._clips[row - len(self._image_ids)]
            return kind_in(clip["kind"]), clip["sha256"], clip["ocr"]
        return "image", self._image_ids["sha256"][row].as_py(), self._image_ids["ocr"][row].as_py()

    def writing_in(self, checksum: str) -> str | None:
        """None unless the image is here and has been through OCR."""
        row = self._image_ids["sha256"].index(checksum).as_py()
        return None if row == ABSENT else self.media(row)[2]


class Segment(Listing):
    def __init__(self, unit: Unit, hidden: Collection[str]) -> None:
        super().__init__(unit, hidden)
        self.texts = Gallery(unit, "text")
        self.galleries = {kind: Gallery(unit, kind) for kind in self.rows}
