"""What must be forgotten, held as hashes, so that the list does not keep what it names."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import field_serializer

from corpus.digests import digest
from corpus.records import Document, Post, storable, url_id
from corpus.settings import Source
from corpus.spelling import unify

HAN = r"[\u2e80-\u9fff\uff00-\uffef]"
SPACE_BESIDE_HAN = re.compile(rf"(?<={HAN}) | (?={HAN})")
BETWEEN_NAMES = re.compile(rf"[;,、/|&:()\[\]【】]|\band\b|(?<={HAN}{HAN})\s+(?={HAN}{HAN})")
ROLES = re.compile(
    r"^(通讯员|(学生|本报|实习)?记者|撰稿人?|供稿人?|摄影|编辑|作者|(Prof|Dr)\b\.?)|"
    r"(副?教授|副?研究员|院士|博士|老师|同学|等)$"
)
ADDRESS = re.compile(r"https?://\S+|(?<!\S)/\S+")
ROLLING_BASE = 0x9E3779B97F4A7C15


class Phrase(NamedTuple):
    length: int
    rolling: int
    """Finds the likely places in a text at once; `mark` then decides."""
    mark: str

    @classmethod
    def of(cls, text: str) -> "Phrase":
        folded = fold(text)
        return cls(len(folded), int(_rolling_hashes(folded, len(folded))[0]), digest(folded))

    def is_in(self, folded: str) -> bool:
        if len(folded) < self.length:
            return False
        (starts,) = (_rolling_hashes(folded, self.length) == self.rolling).nonzero()
        return any(digest(folded[at : at + self.length]) == self.mark for at in starts)


class Likeness(NamedTuple):
    """What tells a post in its source once it has moved, even if its text was touched up."""

    source: str
    content: str

    @classmethod
    def of(cls, post: Post) -> "Likeness":
        content, images = post.fingerprint, [item.sha256 for item in post.media]
        if post.title and post.published and images:
            content = digest(post.title, post.published.isoformat(), post.author, images)
        return cls(digest(post.source), content)


class Marks(Document):
    posts: frozenset[str] = frozenset()
    """The ids of posts and of URLs."""
    likenesses: frozenset[Likeness] = frozenset()
    images: frozenset[str] = frozenset()
    authors: frozenset[str] = frozenset()
    sources: frozenset[str] = frozenset()
    phrases: frozenset[Phrase] = frozenset()

    @classmethod
    def naming(
        cls,
        urls: Iterable[str] = (),
        images: Iterable[str] = (),
        authors: Iterable[str] = (),
        sources: Iterable[str] = (),
        phrases: Iterable[str] = (),
    ) -> "Marks":
        """`images` are SHA-256s."""
        return cls(
            posts=frozenset(map(url_id, urls)),
            images=frozenset(images),
            authors=frozenset(digest(fold(name)) for name in authors),
            sources=frozenset(map(digest, sources)),
            phrases=frozenset(map(Phrase.of, phrases)),
        )

    @field_serializer("*")
    def _in_order(self, marks: frozenset[Any]) -> list[Any]:
        return sorted(marks)

    def __bool__(self) -> bool:
        return self._is_any

    @cached_property
    def _is_any(self) -> bool:
        return any(getattr(self, kind) for kind in Marks.model_fields)

    def __or__(self, other: "Marks") -> "Marks":
        kinds = Marks.model_fields
        return Marks(**{kind: getattr(self, kind) | getattr(other, kind) for kind in kinds})

    def censor(self, post: Post) -> Post | None:
        """The post without its forgotten media, or None if it is forgotten itself."""
        if not self:
            return post
        if self._names(post):
            return None
        kept = tuple(
            item
            for item in post.media
            if item.sha256 not in self.images and not self.names_url(item.url)
        )
        if kept == post.media:
            return post
        return self.censor(replace(post, media=kept)) if kept or post.titled_texts else None

    def allows(self, source: Source) -> bool:
        """Unless it was forgotten, under this name or another."""
        return not (self.names_source(source.name) or self.names_source(source.identity))

    def names_source(self, name: str) -> bool:
        return digest(name) in self.sources

    def likenesses_moved(self, old: str, new: str) -> "Marks":
        """Those in one source, as they are under its new name."""
        moved = (one for one in self.likenesses if one.source == digest(old))
        return Marks(likenesses=frozenset(one._replace(source=digest(new)) for one in moved))

    def names_url(self, url: str) -> bool:
        return bool(self.posts) and url_id(url) in self.posts

    def has_phrase_of(self, text: str | None) -> bool:
        folded = fold(text) if text and self.phrases else ""
        return any(phrase.is_in(folded) for phrase in self.phrases)

    def is_mentioned_in(self, message: str) -> bool:
        addresses = (address.rstrip(":;,") for address in ADDRESS.findall(message))
        return self.has_phrase_of(message) or any(map(self.names_url, addresses))

    def _names(self, post: Post) -> bool:
        # A search gives the image's file as the URL of a post that has none.
        urls = [post.url, *post.aliases] if post.url else [item.url for item in post.media]
        # An embedded PDF's text is the post's, so the post goes with it.
        urls += [item.url.rpartition("#page=")[0] for item in post.media if "#page=" in item.url]
        return (
            post.id in self.posts
            or Likeness.of(post) in self.likenesses
            or any(map(self.names_url, urls))
            or self.names_source(post.source)
            or self._names_author(post.author or "")
            or any(map(self.has_phrase_of, (post.title, post.author, post.label, *post.texts)))
        )

    def _names_author(self, byline: str) -> bool:
        if not self.authors:
            return False
        # A space may stand between two Chinese names, or pad one of two characters.
        parts = BETWEEN_NAMES.split(unify(unicodedata.normalize("NFKC", byline)))
        parts += [word for part in parts for word in SPACE_BESIDE_HAN.split(part)]
        names = [byline, *parts, *(ROLES.sub("", part.strip()) for part in parts)]
        return any(digest(fold(name)) in self.authors for name in names)


def fold(text: str) -> str:
    """Case, width, script and the spaces and line breaks within Chinese make no difference."""
    plain = unify(unicodedata.normalize("NFKC", storable(text)).casefold())
    return SPACE_BESIDE_HAN.sub("", " ".join(plain.split()))


def _rolling_hashes(text: str, length: int) -> Any:
    """Of every stretch of that length, modulo 2⁶⁴."""
    import numpy as np

    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.uint64)
    hashes = np.zeros(len(codes) - length + 1, np.uint64)
    for offset in range(min(length, 16)):  # the start of a long phrase narrows it down enough
        hashes = hashes * np.uint64(ROLLING_BASE) + codes[offset : offset + len(hashes)]
    return hashes
