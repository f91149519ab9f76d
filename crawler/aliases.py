"""One post under several URLs."""

from collections.abc import Mapping
from dataclasses import replace

from corpus.batches import BatchWriter
from corpus.records import Post, url_id
from crawler.limits import MAX_ALIASES


class AliasMerger:
    """Pages are one post only when title, text, images, author and date are all equal."""

    def __init__(self, writer: BatchWriter, source: str) -> None:
        self._writer = writer
        self._owners = {
            version.fingerprint: post_id
            for post_id, version in writer.known.items()
            if version.source == source and version.url
        }

    def as_stored(self, post: Post) -> Post:
        """The post, or its twin with the post's URL as an alias."""
        assert post.url
        twin = self._writer.known.get(self._owners.get(post.fingerprint, post.id))
        if not (twin and twin.url and twin.fingerprint == post.fingerprint):
            return post
        is_alias = url_id(twin.url) != post.id and len(twin.aliases) < MAX_ALIASES
        aliases = {*twin.aliases, post.url} if is_alias else twin.aliases
        return replace(post, url=twin.url, aliases=tuple(sorted(aliases)))

    def add(self, post: Post, media: Mapping[str, bytes]) -> None:
        stored = self.as_stored(post)
        if stored.id != post.id:
            self._writer.remove(post.id)
        self._owners[stored.fingerprint] = stored.id
        self._writer.add(stored, media)

    def drop_url(self, post_id: str, url: str) -> str | None:
        """The post lives on under its other URLs, if it has any. Returns its id from now on."""
        if (post := self._writer.stored(post_id)) is None:
            return None
        urls = [item for item in (post.url, *post.aliases) if item and url_id(item) != url_id(url)]
        if urls:
            moved = replace(post, url=urls[0], aliases=tuple(urls[1:]))
            media = self._writer.stored_media(post_id, [item.sha256 for item in post.media])
            self._owners[moved.fingerprint] = moved.id
            self._writer.add(moved, media)
        if not urls or url_id(urls[0]) != post_id:
            self._writer.remove(post_id)
        return url_id(urls[0]) if urls else None
