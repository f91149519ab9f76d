"""Which kinds of media some batches or shards hold."""

from collections.abc import Collection, Sequence

from corpus.parquet import read_parquet
from corpus.posts import POSTS, read_posts, with_outdated
from corpus.records import Kind
from corpus.shards import Shard
from corpus.units import Unit, Units

SCREENED: tuple[Kind, ...] = ("image", "video", "image_b")


def clip_kinds(shards: Units, names: Sequence[str]) -> set[Kind]:
    """Those of which a current post has a readable clip."""
    if not any(Shard(unit).clip_kinds for unit in shards.each(names)):
        return set()
    found: set[Kind] = set()
    for unit, outdated in with_outdated(shards, names):
        for kind in set(Shard(unit).clip_kinds) - found:
            readable, posts = Shard(unit).clips(kind), read_posts(unit, without=outdated)
            if any(media.sha256 in readable for post in posts for media in post.media_of(kind)):
                found.add(kind)
    return found


def posts_with_sound_tracks(shards: Units, names: Sequence[str]) -> int:
    """Those that a model would be trained on."""
    if not any(shards.map(lambda unit: Shard(unit).tracks, names)):
        return 0
    return sum(
        any(media.sha256 in tracks for media in post.media_of("video"))
        for unit, outdated in with_outdated(shards, names)
        if (tracks := Shard(unit).tracks)
        for post in read_posts(unit, without=outdated)
        if post.titled_texts and post.assigned_split == "train"
    )


def screened_in(unit: Unit, kinds: Collection[Kind] = SCREENED) -> list[str]:
    """The SHA-256s of the media in its posts that OCR reads."""
    media = read_parquet(unit, POSTS, ["media"])["media"].combine_chunks().flatten()
    items = zip(media.field("sha256").to_pylist(), media.field("kind").to_pylist(), strict=True)
    return sorted({checksum for checksum, kind in items if kind in kinds})
