"""The media and texts of posts that a step could not take."""

from collections.abc import Iterable, Mapping, Sequence

from corpus.posts import with_outdated
from corpus.records import Kind, Post, SetAside
from corpus.units import Unit, Units


def set_aside_in(
    shards: Units, names: Sequence[str], made_from: Mapping[str, Unit] | None = None
) -> list[SetAside]:
    """The media of current posts that the shards, or the units made from them, could not take."""
    units = zip(names, shards.each(names), strict=True) if made_from is None else made_from.items()
    records = {name: unit.manifest.set_aside for name, unit in units}
    if not any(records.values()):
        return []
    return [
        record
        for unit, outdated in with_outdated(shards, names)
        for record in records.get(unit.name, ())
        if record.post not in outdated
    ]


def set_aside_media(
    posts: Iterable[Post], faults: Mapping[tuple[Kind, str], str]
) -> list[SetAside]:
    """`faults` are by kind and SHA-256."""
    return [
        SetAside(
            source=post.source, reason=f"{page}{media.kind} {media.url}: {fault}", post=post.id
        )
        for post in posts
        for page in [f"{post.url}: " if post.url else ""]
        for media in post.media
        if (fault := faults.get((media.kind, media.sha256)))
    ]


def set_aside_texts(posts: Iterable[Post], faults: Mapping[str, str]) -> list[SetAside]:
    """`faults` are by the text's key."""
    return [
        SetAside(
            source=post.source,
            reason=f"{post.url or post.id}: a text is found by its words alone, since {fault}",
            post=post.id,
        )
        for post in (posts if faults else ())
        for text in post.titled_texts
        if (fault := faults.get(text.key))
    ]
