"""A segment: the searchable form of some versions of posts. An index is a list of them."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpus.marks import Marks
from corpus.parquet import read_parquet, to_parquet
from corpus.posts import POSTS, from_table, to_table
from corpus.records import Post
from corpus.shards import Shard
from corpus.units import Unit, Units
from modeling.engine import Ints
from modeling.items import Gatherer, Items, numbered
from modeling.vectors import read_vectors
from retrieval.gallery import Gallery, gallery_files

IMAGES = "image_ids.parquet"
LINKS = "links.parquet"
LINKS_SCHEMA = pa.schema(dict.fromkeys(("post", "text", "image"), pa.int32()))
ABSENT = -1


class Piece(NamedTuple):
    """Some posts, and rows among which are their texts and their readable images."""

    posts: list[Post]
    text_keys: list[str]
    texts: Items
    writing: dict[str, str | None]
    """By the images' SHA-256, in their rows' order."""
    images: Items

    @classmethod
    def of_shard(cls, unit: Unit, vectors: Unit, stamps: Collection[str]) -> "Piece":
        shard, (texts, images) = Shard(unit), read_vectors(vectors)
        posts = _posts_among(read_parquet(unit, POSTS), stamps)
        return cls(posts, shard.texts["key"].to_pylist(), texts, _writing(shard.images), images)

    @classmethod
    def of_segment(cls, unit: Unit, posts: list[Post]) -> "Piece":
        """`posts` are some of its own, perhaps with fewer media."""
        listing = Listing(unit)
        keys, writing = _text_keys(from_table(listing.posts)), listing.writing
        texts = Gallery(unit, "text").items(np.arange(len(keys)))
        return cls(
            posts, keys, texts, writing, Gallery(unit, "image").items(np.arange(len(writing)))
        )


def commit_segment(segments: Units, name: str, pieces: Sequence[Piece]) -> None:
    posts = sorted((post for piece in pieces for post in piece.posts), key=lambda post: post.id)
    writing = {key: text for piece in pieces for key, text in piece.writing.items()}
    text_keys = _text_keys(posts)
    image_keys = sorted({media.sha256 for post in posts for media in post.images} & writing.keys())
    texts, images = Gatherer(text_keys), Gatherer(image_keys)
    for piece in pieces:
        texts.take(piece.text_keys, piece.texts)
        images.take(list(piece.writing), piece.images)
    links = np.array(list(_links(posts, text_keys, image_keys)), np.int32).reshape(-1, 3)
    image_ids = {"sha256": image_keys, "ocr": [writing[key] for key in image_keys]}
    files = gallery_files(texts.items()) | gallery_files(images.items())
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


def _writing(images: pa.Table) -> dict[str, str | None]:
    return dict(zip(images["sha256"].to_pylist(), images["ocr"].to_pylist(), strict=True))


def _links(
    posts: Sequence[Post], text_keys: list[str], image_keys: list[str]
) -> Iterator[tuple[int, int, int]]:
    """Each text of a post with each of its images, as row numbers."""
    text_rows, image_rows = numbered(text_keys), numbered(image_keys)
    for row, post in enumerate(posts):
        texts = [text_rows[text.key] for text in post.titled_texts]
        images = [image_rows[media.sha256] for media in post.images if media.sha256 in image_rows]
        if texts or images:
            yield from product([row], texts or [ABSENT], images or [ABSENT])


class Listing:
    """A segment without its vectors."""

    def __init__(self, unit: Unit, hidden: Collection[str] = ()) -> None:
        """`hidden` are the stamps of posts that are not to be found."""
        self.posts = read_parquet(unit, POSTS)
        self._image_ids = read_parquet(unit, IMAGES)
        columns = [column.to_numpy() for column in read_parquet(unit, LINKS).columns]
        self.links: Ints = np.stack(columns).astype(np.int64)
        """Three rows: each link's post, text and image."""
        if hidden:
            self._keep_posts([stamp not in hidden for stamp in self.posts["stamp"].to_pylist()])

    @property
    def writing(self) -> dict[str, str | None]:
        return _writing(self._image_ids)

    @property
    def searchable(self) -> tuple[int, set[str]]:
        """How many posts, and which images."""
        posts, _, images = self.links
        shown = self._image_ids["sha256"].take(np.unique(images[images != ABSENT]))
        return len(np.unique(posts)), set(shown.to_pylist())

    def censored_posts(self, marks: Marks) -> list[tuple[Post, Post | None]]:
        """Each post, beside what may be shown of it."""
        shown = {key for key, text in self.writing.items() if marks.has_phrase_of(text)}
        marks |= Marks(images=frozenset(shown))
        return [(post, marks.censor(post)) for post in from_table(self.posts)]

    def hide(self, marks: Marks, held: Collection[str]) -> None:
        if marks:
            self._hide_forgotten(marks)
        if held:
            rows = [
                row for row, key in enumerate(self._image_ids["sha256"].to_pylist()) if key in held
            ]
            self.links[2, np.isin(self.links[2], rows)] = ABSENT
        self.links = self.links[:, (self.links[1:] != ABSENT).any(axis=0)]

    def _hide_forgotten(self, marks: Marks) -> None:
        allowed = [post for _, post in self.censored_posts(marks)]
        self._keep_posts([post is not None for post in allowed])
        media = [{item.sha256 for item in post.media} if post else set() for post in allowed]
        checksums = list(self.writing)
        for link, (row, _, image) in enumerate(self.links.T.tolist()):
            if image != ABSENT and checksums[image] not in media[row]:
                self.links[2, link] = ABSENT

    def _keep_posts(self, is_kept: list[bool]) -> None:
        self.links = self.links[:, np.array(is_kept, bool)[self.links[0]]]

    def post(self, row: int) -> Post:
        return from_table(self.posts.slice(row, 1))[0]

    def image(self, row: int) -> tuple[str, str | None]:
        """Its SHA-256 and its writing."""
        return self._image_ids["sha256"][row].as_py(), self._image_ids["ocr"][row].as_py()

    def writing_in(self, checksum: str) -> str | None:
        """None unless the image is here and has been through OCR."""
        row = self._image_ids["sha256"].index(checksum).as_py()
        return None if row == ABSENT else self.image(row)[1]


class Segment(Listing):
    def __init__(self, unit: Unit, hidden: Collection[str]) -> None:
        super().__init__(unit, hidden)
        self.texts = Gallery(unit, "text")
        self.images = Gallery(unit, "image")
