"""Made-up units in the real formats, and a runner that makes them in place of the real tasks.

A post has a URL, a title, 300 characters, and one image of 32 bytes that shows one line of writing.
Nothing is decoded, segmented or encoded: features are 8 numbers, and shards' tars, vectors and
segments' galleries are empty. That leaves what the driver reads.
"""

import os
import pickle
import shutil
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus.batches import MAX_POSTS, BatchWriter
from corpus.copies import GREY_SIDE, SIGNATURE
from corpus.digests import sha256
from corpus.keys import to_keys
from corpus.mapping import to_arrow
from corpus.parquet import read_parquet, to_parquet
from corpus.posts import POSTS, TOMBSTONES
from corpus.records import Media, Post, Text
from corpus.shards import IMAGES, IMAGES_SCHEMA, TEXTS, TEXTS_SCHEMA, TUPLES
from corpus.units import Units
from corpus.writing import commit_lines
from corpus.written_numbers import MaskedLine
from modeling.items import to_column
from pipelines.embed import EmbedShard
from pipelines.features import Encode
from pipelines.ocr import ReadImages
from pipelines.sharding import WriteShard
from pipelines.tasks import Task
from retrieval.segment import LINKS, MEDIA_KEYS, POST_ROWS, STAMPS
from retrieval.step import BuildSegment

WIDTH = 8
SITES = 50
BODY = "学术报告会顺利举行。" * 30
TERMS = 4


def commit_batch(batches: Units, number: int, posts: int = MAX_POSTS) -> str:
    names: list[str] = []
    writer = BatchWriter(batches, {}, names.append)
    for row in range(posts):
        site, data = f"site{row % SITES}.example", f"{number} {row}".ljust(32).encode()
        image = Media(sha256(data), f"https://{site}/images/{number}/{row}.jpg")
        url, title = f"https://{site}/posts/{number}/{row}", f"第{number}期第{row}讲"
        post = Post(site, url, title=title, texts=(BODY,), media=(image,))
        writer.add(post, {image.sha256: data})
    writer.flush()
    return names[0]


def _writing(checksum: str) -> str:
    return f"横幅{checksum[:12]}"


def _write_shard(task: WriteShard) -> None:
    batch = task.workspace.batches[task.batch]
    posts = read_parquet(batch, POSTS, ["title", "texts", "media"]).to_pydict()
    texts = [Text(*own) for own in zip(posts["title"], (t[0] for t in posts["texts"]), strict=True)]
    images, count = [media[0]["sha256"] for media in posts["media"]], len(texts)
    random = np.random.default_rng(int(task.batch, 16))
    ids = np.sort(random.integers(2**14, size=(count, TERMS)) * TERMS + np.arange(TERMS))
    terms = {"terms": ids.tolist(), "counts": [[1] * TERMS] * count}
    signatures = np.zeros(count, SIGNATURE)
    signatures["size"] = 256
    signatures["grey"] = random.integers(256, size=(count, 9)).repeat(GREY_SIDE**2 // 9, axis=1)
    text_columns = {"key": [text.key for text in texts], "title": posts["title"]}
    text_columns |= {"body": [text.body for text in texts]}
    image_columns = {"sha256": images, "jpeg_sha256": images, "ocr": list(map(_writing, images))}
    image_columns |= {"signature": [one.tobytes() for one in signatures], "lines": [None] * count}
    image_columns |= {"offset": [0] * count, "size": [0] * count}
    files = {
        POSTS: batch.read(POSTS),
        TOMBSTONES: batch.read(TOMBSTONES),
        TUPLES: b"",
        TEXTS: to_parquet(pa.table(text_columns | terms, TEXTS_SCHEMA)),
        IMAGES: to_parquet(pa.table(image_columns | terms, IMAGES_SCHEMA)),
    }
    task.workspace.shards.commit(task.name, files, {"posts": count, "tombstones": 0})


def _build_segment(task: BuildSegment) -> None:
    stamps = np.concatenate(list(task.stamps.values()))
    rows, count = np.arange(len(stamps), dtype=np.int32), len(stamps)
    files = {
        STAMPS: stamps.tobytes(),
        MEDIA_KEYS: stamps.tobytes(),
        LINKS: to_arrow(pa.table({"post": rows, "text": rows, "media": rows})),
    }
    counts = {"posts": count, "text": count, "image": count, "rows": (POST_ROWS + 1) * count}
    task.workspace.segments.commit(task.name, files, counts, details={"is_compressed": False})


def _make(task: Task) -> None:
    units, name = task.target
    match task:
        case ReadImages():
            box = (0, 0, 1, 1)
            commit_lines(task.cache, {k: [MaskedLine(_writing(k), box, [])] for k in task.keys})
        case Encode():
            numbers = to_keys(task.keys).view(np.int16).reshape(-1, WIDTH) / np.float32(2**15)
            task.cache.commit(task.keys, to_column(numbers))
        case WriteShard():
            _write_shard(task)
        case EmbedShard():
            units.commit(name, {})
        case BuildSegment():
            _build_segment(task)


def link_unit(source: Path, target: Path) -> None:
    """Both are the folder of a unit."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, copy_function=os.link, dirs_exist_ok=True)
    os.link(source.with_suffix(".json"), target.with_suffix(".json"))


def _make_or_link(kept: Path, pickled: bytes) -> None:
    task = pickle.loads(pickled)
    units, name = task.target
    own, copy = Path(units.store.url(units.kind), name), kept / units.kind / name
    if copy.with_suffix(".json").exists():
        link_unit(copy, own)
    else:
        _make(task)
        link_unit(own, copy)


class StandInRunner:
    """Works in another process, so that none of it counts for the driver. `kept` has its units."""

    workers = 16

    def __init__(self, kept: Path) -> None:
        self._kept = kept
        self._worker = ProcessPoolExecutor(1, get_context("spawn"))
        self.largest_job = 0
        """In bytes of pickled tasks."""

    def run(self, label: str, tasks: Sequence[Task]) -> None:
        size = 0
        for pickled in map(pickle.dumps, tasks):
            size += len(pickled)
            self._worker.submit(_make_or_link, self._kept, pickled).result()
        self.largest_job = max(self.largest_job, size)

    def close(self) -> None:
        self._worker.shutdown()
