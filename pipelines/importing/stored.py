"""The media that the workspace holds already, which need be neither downloaded nor put by."""

from functools import cached_property

from corpus.batches import BatchWriter, Pack
from corpus.digests import digest
from corpus.disk_dict import DiskDict
from corpus.parquet import read_parquet
from corpus.posts import POSTS
from corpus.records import Post
from corpus.units import Units


class StoredMedia:
    """Reads nothing until it is asked, since an import of plain files never does."""

    def __init__(self, units: Units, batches: BatchWriter, source: str) -> None:
        self._units = units
        self._batches = batches
        self._source = source
        self._added = DiskDict(str)
        """The id of a post that this import stored it with, by SHA-256."""

    def __contains__(self, checksum: str) -> bool:
        return checksum in self._added or checksum in self._earlier[0]

    def checksum_at(self, kind: str, url: str) -> str | None:
        """Only this source's word counts: a shard gives an address to a resized copy."""
        return self._earlier[1].get(digest(kind, url))

    def add(self, post: Post) -> None:
        self._added.update((item.sha256, post.id) for item in post.media)

    def read(self, checksum: str) -> bytes:
        if post_id := self._added.get(checksum):
            return self._batches.stored_media(post_id, [checksum])[checksum]
        return Pack(self._units[self._earlier[0][checksum]]).read([checksum])[checksum]

    @cached_property
    def _earlier(self) -> tuple[DiskDict[str], DiskDict[str]]:
        """Batches by SHA-256, and SHA-256s by a hash of their kind and URL."""
        self._batches.await_commit()
        batches, checksums = DiskDict(str), DiskDict(str)
        names = sorted({post.batch for _, post in self._batches.known.items() if post.batch})
        tables = self._units.map(lambda unit: read_parquet(unit, POSTS, ["source", "media"]), names)
        for name, table in zip(names, tables, strict=True):
            for post in table.to_pylist():
                for item in post["media"]:
                    batches[item["sha256"]] = name
                    if post["source"] == self._source:
                        checksums[digest(item["kind"], item["url"])] = item["sha256"]
        return batches, checksums
