"""A segment: the searchable form of a run of shards. An index is a list of them."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpus.parquet import read_parquet, to_parquet
from corpus.posts import POSTS, from_table, read_posts, to_table
from corpus.records import Post
from corpus.shards import Shard
from corpus.units import Unit, Units
from modeling.engine import Ints
from modeling.items import Gatherer, numbered
from modeling.vectors import read_vectors
from retrieval.gallery import Gallery, gallery_files

IMAGES = "image_ids.parquet"
LINKS = "links.parquet"
LINKS_SCHEMA = pa.schema(dict.fromkeys(("post", "text", "image"), pa.int32()))
ABSENT = -1


class Part(NamedTuple):
    """One shard's share of a segment."""

    shard: Unit
    vectors: Unit
    outdated: Collection[str]


def commit_segment(segments: Units, name: str, parts: Sequence[Part]) -> None:
    shards = [Shard(part.shard) for part in parts]
    posts = [post for part in parts for post in read_posts(part.shard, without=part.outdated)]
    posts.sort(key=lambda post: post.id)
    ocr = {
        row["sha256"]: row["ocr"]
        for shard in shards
        for row in shard.images.select(["sha256", "ocr"]).to_pylist()
    }
    text_keys = sorted({text.key for post in posts for text in post.titled_texts})
    image_keys = sorted({media.sha256 for post in posts for media in post.media} & ocr.keys())
    texts, images = Gatherer(text_keys), Gatherer(image_keys)
    for shard, part in zip(shards, parts, strict=True):
        shard_texts, shard_images = read_vectors(part.vectors)
        texts.take(shard.texts["key"].to_pylist(), shard_texts)
        images.take(shard.images["sha256"].to_pylist(), shard_images)
    links = np.array(list(_links(posts, text_keys, image_keys)), np.int32).reshape(-1, 3)
    image_ids = {"sha256": image_keys, "ocr": [ocr[key] for key in image_keys]}
    files = gallery_files(texts.items()) | gallery_files(images.items())
    files[POSTS] = to_parquet(to_table(posts))
    files[IMAGES] = to_parquet(
        pa.table(image_ids, pa.schema(dict.fromkeys(image_ids, pa.string())))
    )
    files[LINKS] = to_parquet(pa.table(list(links.T), schema=LINKS_SCHEMA))
    segments.commit(name, files, {"posts": len(np.unique(links[:, 0])), "images": len(image_keys)})


def _links(
    posts: Sequence[Post], text_keys: list[str], image_keys: list[str]
) -> Iterator[tuple[int, int, int]]:
    """Each text of a post with each of its images, as row numbers."""
    text_rows, image_rows = numbered(text_keys), numbered(image_keys)
    for row, post in enumerate(posts):
        texts = [text_rows[text.key] for text in post.titled_texts]
        images = [image_rows[media.sha256] for media in post.media if media.sha256 in image_rows]
        if texts or images:
            yield from product([row], texts or [ABSENT], images or [ABSENT])


class Segment:
    def __init__(self, unit: Unit) -> None:
        self.texts = Gallery(unit, "text")
        self.images = Gallery(unit, "image")
        self.posts = read_parquet(unit, POSTS)
        self._image_ids = read_parquet(unit, IMAGES)
        links = read_parquet(unit, LINKS)
        self.links: Ints = np.stack([column.to_numpy() for column in links.columns]).astype(
            np.int64
        )
        """Three rows: each link's post, text and image."""

    def post(self, row: int) -> Post:
        return from_table(self.posts.slice(row, 1))[0]

    def image(self, row: int) -> tuple[str, str | None]:
        """Its SHA-256 and its writing."""
        return self._image_ids["sha256"][row].as_py(), self._image_ids["ocr"][row].as_py()

    def writing_in(self, checksum: str) -> str | None:
        """None unless the image is here and has been through OCR."""
        row = self._image_ids["sha256"].index(checksum).as_py()
        return None if row == ABSENT else self.image(row)[1]
