"""Replace batches with others. Compaction, backfill, repair and `forget` all come down to this."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from corpus import batches as limits
from corpus.batches import PACK, BatchWriter, Pack
from corpus.posts import current_rows, post_ids, read_posts, read_tombstones
from corpus.records import Post
from corpus.snapshots import Snapshot
from corpus.units import Unit, Units

SMALL_BATCHES = 8

Edit = Callable[[Post], Post | None]


class Rewrite:
    """Commits the replacements. It is for the caller to publish `batches`."""

    def __init__(self, units: Units, snapshot: Snapshot) -> None:
        self.units = units
        self.batches = list(snapshot.batches)
        self.prepared = set(snapshot.prepared)
        """Those that have a shard, or stand for batches that had."""
        self._originals = snapshot.batches

    @cached_property
    def _homes(self) -> dict[str, str]:
        return {row["id"]: row["unit"] for row in current_rows(self.units, self._originals)}

    @property
    def to_prepare(self) -> tuple[str, ...]:
        return tuple(name for name in self.batches if name in self.prepared)

    def is_current(self, post: Post, batch: str) -> bool:
        return self._homes.get(post.id) == batch

    def copy(
        self, members: Sequence[str], edit: Edit = lambda post: post, tombstones: bool = True
    ) -> list[str]:
        """New batches with the members' current posts, and the tombstones that still matter."""
        return write_batches(
            self.units,
            (item for name in members for item in self._edited(name, edit)),
            self._needed_tombstones(members) if tombstones else (),
        )

    def replace(self, members: Collection[str], replacements: Sequence[str]) -> None:
        """They stand where the last member stood, so those of several must be all current."""
        last = max(map(self.batches.index, members))
        order = [*self.batches[:last], *replacements, *self.batches[last + 1 :]]
        self.batches = [name for name in order if name in replacements or name not in members]
        self.batches = list(dict.fromkeys(reversed(self.batches)))[::-1]
        if self.prepared.intersection(members):
            self.prepared.update(replacements)

    def _edited(self, batch: str, edit: Edit) -> Iterator[tuple[Post, Mapping[str, bytes]]]:
        current = (post for post in read_posts(self.units[batch]) if self.is_current(post, batch))
        posts = list(filter(None, map(edit, current)))
        checksums = {item.sha256 for post in posts for item in post.media}
        media = Pack(self.units[batch]).read(checksums)
        return ((post, media) for post in posts)

    def _needed_tombstones(self, members: Collection[str]) -> set[str]:
        dead = {key for name in members for key in read_tombstones(self.units[name])}
        dead -= self._homes.keys()
        others = (self.units[name] for name in self.batches if dead and name not in members)
        return {key for unit in others for key in post_ids(unit) if key in dead}


def write_batches(
    units: Units, posts: Iterable[tuple[Post, Mapping[str, bytes]]], tombstones: Iterable[str]
) -> list[str]:
    names: list[str] = []
    writer = BatchWriter(units, {}, names.append)
    for post_id in tombstones:
        writer.add_tombstone(post_id)
    for post, media in posts:
        writer.add(post, media)
    writer.flush()
    return names


def batches_to_compact(units: Units, names: Sequence[str], coming: int = 0) -> list[str]:
    """Those that are under half full of current posts, once with `coming` ones there are enough."""
    if len(names) + coming < SMALL_BATCHES:
        return []
    current = Counter(row["unit"] for row in current_rows(units, names))
    small = [name for name in names if _fullness(units[name], current[name]) < 0.5]
    return small if len(small) + coming >= SMALL_BATCHES else []


def _fullness(batch: Unit, current_posts: int) -> float:
    counts = batch.manifest.counts
    written = max(
        counts["posts"] / limits.MAX_POSTS,
        counts["media"] / limits.MAX_MEDIA,
        counts.get("clips", 0) / limits.MAX_CLIPS,
        batch.manifest.files[PACK].size / limits.MAX_BYTES,
    )
    return written * current_posts / max(1, counts["posts"])
