"""Batches: new or changed posts, tombstones, and the posts' media packed into one file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa

from corpus.digests import digest, sha256
from corpus.disk_dict import DiskDict
from corpus.parquet import read_parquet, to_parquet
from corpus.posts import current_rows, post_files, read_post
from corpus.records import CLIPS, Post
from corpus.units import Unit, Units

PACK = "media.pack"
OFFSETS = "media.parquet"
OFFSETS_SCHEMA = pa.schema({"sha256": pa.string(), "offset": pa.int64(), "size": pa.int64()})

# A batch becomes one shard and is built in memory, so these bound both.
MAX_POSTS = 1000
MAX_MEDIA = 1000
MAX_CLIPS = 250
MAX_BYTES = 128 << 20


class Version(NamedTuple):
    """Enough of a stored post to tell whether it has changed, and to find the rest."""

    source: str
    url: str | None
    aliases: tuple[str, ...]
    fingerprint: str
    media: int
    """Tells, within this process, whether two posts have the same media and label."""
    media_url: str | None
    """Of the first."""
    batch: str | None


def _version(fields: Mapping[str, Any]) -> Version:
    media = fields["media"]
    return Version(
        fields["source"],
        fields["url"],
        tuple(fields["aliases"]),
        fields["fingerprint"],
        hash((*(item["sha256"] for item in media), fields["label"])),
        media[0]["url"] if media else None,
        fields["unit"],
    )


def current_versions(batches: Units, names: Sequence[str]) -> dict[str, Version]:
    return dict(_versions(batches, names))


def versions_on_disk(batches: Units, names: Sequence[str]) -> DiskDict[Version]:
    return DiskDict(Version._make, _versions(batches, names))


def _versions(batches: Units, names: Sequence[str]) -> Iterator[tuple[str, Version]]:
    columns = ("source", "url", "aliases", "fingerprint", "media", "label")
    return ((row["id"], _version(row)) for row in current_rows(batches, names, *columns))


class BatchWriter:
    """Gathers what differs from the known posts into batches, and keeps `known` up to date."""

    def __init__(
        self,
        batches: Units,
        known: MutableMapping[str, Version],
        on_commit: Callable[[str], None],
    ) -> None:
        self.known = known
        self._batches = batches
        self._on_commit = on_commit
        self._posts: dict[str, Post] = {}
        self._tombstones: set[str] = set()
        self._media: dict[str, bytes] = {}
        self._bytes = self._clips = 0
        self._thread: ThreadPoolExecutor | None = None
        self._committing: Future[None] | None = None

    @contextmanager
    def committing_apart(self) -> Iterator[None]:
        """Meanwhile a thread commits each batch, and calls `on_commit`, while the next fills."""
        try:
            with ThreadPoolExecutor(1) as self._thread:
                yield
        finally:
            self._thread = None
        self.await_commit()

    def await_commit(self) -> None:
        """Once one has failed, this always raises, so no later batch is committed."""
        if self._committing:
            self._committing.result()

    def is_news(self, post: Post) -> bool:
        old = self.known.get(post.id)
        if old is None:
            return True
        return (old.fingerprint, old.aliases) != (post.fingerprint, post.aliases)

    def is_anothers(self, post: Post) -> bool:
        old = self.known.get(post.id)
        return old is not None and old.source != post.source

    def stored(self, post_id: str) -> Post | None:
        version = self.known.get(post_id)
        if version is None or version.batch is None:
            return self._posts.get(post_id)
        self.await_commit()
        return read_post(self._batches[version.batch], post_id)

    def stored_media(self, post_id: str, checksums: Iterable[str]) -> dict[str, bytes]:
        """Of a post that `stored` gives."""
        if batch := self.known[post_id].batch:
            self.await_commit()
            return Pack(self._batches[batch]).read(checksums)
        return {checksum: self._media[checksum] for checksum in checksums}

    def add(self, post: Post, media: Mapping[str, bytes]) -> None:
        """`media` holds the bytes of the post's media by SHA-256."""
        if not self.is_news(post):
            return
        unstored = {"fingerprint": post.fingerprint, "unit": None}
        self.known[post.id] = _version(post.to_fields() | unstored)
        self._posts[post.id] = post
        self._tombstones.discard(post.id)
        for checksum in {item.sha256 for item in post.media} - self._media.keys():
            self._media[checksum] = media[checksum]
            self._bytes += len(media[checksum])
        self._clips += _count_clips([post])
        if (
            len(self._posts) >= MAX_POSTS
            or len(self._media) >= MAX_MEDIA
            or self._clips >= MAX_CLIPS
            or self._bytes >= MAX_BYTES
        ):
            self.flush()

    def remove(self, post_id: str) -> None:
        if self.known.pop(post_id, None):
            self._posts.pop(post_id, None)
            self.add_tombstone(post_id)

    def add_tombstone(self, post_id: str) -> None:
        self._tombstones.add(post_id)

    def flush(self) -> None:
        if not (self._posts or self._tombstones):
            return
        posts = [self._posts[post_id] for post_id in sorted(self._posts)]
        files = post_files(posts, self._tombstones)
        # The posts hold their media's checksums, so this names all of the contents.
        name = digest([sha256(data) for data in files.values()])
        checksums = sorted({item.sha256 for post in posts for item in post.media})
        blobs = [self._media[checksum] for checksum in checksums]
        sizes = [len(blob) for blob in blobs]
        offsets = list(accumulate(sizes, initial=0))[:-1]
        files[OFFSETS] = to_parquet(pa.table([checksums, offsets, sizes], schema=OFFSETS_SCHEMA))
        counts = {"posts": len(posts), "media": len(blobs), "tombstones": len(self._tombstones)}
        if clips := _count_clips(posts):
            counts["clips"] = clips

        def commit() -> None:
            self._batches.commit(name, files | {PACK: b"".join(blobs)}, counts)
            self._on_commit(name)

        self.await_commit()
        if self._thread:
            self._committing = self._thread.submit(commit)
        else:
            commit()
        for post_id in self._posts:
            if version := self.known.get(post_id):
                self.known[post_id] = version._replace(batch=name)
        self._posts, self._tombstones, self._media = {}, set(), {}
        self._bytes = self._clips = 0


def _count_clips(posts: Iterable[Post]) -> int:
    return sum(item.kind in CLIPS for post in posts for item in post.media)


class Pack:
    """The media of one batch."""

    def __init__(self, batch: Unit) -> None:
        self._batch = batch

    @cached_property
    def places(self) -> dict[str, tuple[int, int]]:
        """Offset and size by SHA-256."""
        rows = read_parquet(self._batch, OFFSETS).to_pylist()
        return {row["sha256"]: (row["offset"], row["size"]) for row in rows}

    def read(self, checksums: Iterable[str]) -> dict[str, bytes]:
        return self._batch.read_parts(PACK, {key: self.places[key] for key in checksums})
