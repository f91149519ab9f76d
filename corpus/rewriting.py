"""Replace batches with others. Compaction, backfill, repair and `forget` all come down to this."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from corpus import batches as limits
from corpus.batches import PACK, BatchWriter, Pack
from corpus.posts import current_columns, post_ids, read_posts, read_tombstones, with_outdated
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
    def _outdated(self) -> dict[str, set[str]]:
        return {unit.name: ids for unit, ids in with_outdated(self.units, self._originals)}

    @property
    def to_prepare(self) -> tuple[str, ...]:
        return tuple(name for name in self.batches if name in self.prepared)

    def is_current(self, post: Post, batch: str) -> bool:
        return batch in self._outdated and post.id not in self._outdated[batch]

    def copy(
        self, members: Sequence[str], edit: Edit = lambda post: post, tombstones: bool = True
    ) -> list[str]:
        """New batches with the members' current posts, and the tombstones that still matter."""
        return write_batches(
            self.units,
            (item for name in members for item in self._edited(name, edit)),
            self._needed_tombstones(set(members)) if tombstones else (),
        )

    def replace(self, members: Collection[str], replacements: Sequence[str]) -> None:
        """They stand where the last member stood, so those of several must be all current."""
        replaced = set(members)
        last = max(place for place, name in enumerate(self.batches) if name in replaced)
        order = [*self.batches[:last], *replacements, *self.batches[last + 1 :]]
        gone = replaced.difference(replacements)
        self.batches = [name for name in order if name not in gone]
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
        for _, current in current_columns(self.units, self._originals) if dead else ():
            dead.difference_update(current["id"])
        others = (name for name in self.batches if dead and name not in members)
        return {key for ids in self.units.map(post_ids, others) for key in ids if key in dead}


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
    current = current_columns(units, names)
    small = [unit.name for unit, own in current if _fullness(unit, len(own["id"])) < 0.5][::-1]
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
