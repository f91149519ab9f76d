"""One post under several URLs."""

from collections.abc import Mapping
from dataclasses import replace

from corpus.batches import BatchWriter
from corpus.records import Post, url_id


class AliasMerger:
    """Pages are one post only when title, text, images, author and date are all equal."""

    def __init__(self, writer: BatchWriter, source: str) -> None:
        self._writer = writer
        self._owners = {
            version.fingerprint: post_id
            for post_id, version in writer.known.items()
            if version.source == source and version.url
        }

    def add(self, post: Post, media: Mapping[str, bytes]) -> str:
        """Store the post, or its URL as an alias of its twin. Returns the id that it is under."""
        assert post.url
        twin = self._writer.known.get(self._owners.get(post.fingerprint, post.id))
        if twin and twin.url and twin.fingerprint == post.fingerprint:
            aliases = set(twin.aliases)
            if url_id(twin.url) != post.id:
                aliases.add(post.url)
                self._writer.remove(post.id)
            post = replace(post, url=twin.url, aliases=tuple(sorted(aliases)))
        self._owners[post.fingerprint] = post.id
        self._writer.add(post, media)
        return post.id
