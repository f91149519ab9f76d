"""From ranked links to hits: one for each post or picture, with what its score is made of."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from corpus.records import Document, Kind
from modeling.transition import kind_in
from retrieval.duplicates import Look, Originals
from retrieval.gallery import Gallery
from retrieval.ranking import Found, Queries
from retrieval.segment import ABSENT

EXCERPT_LENGTH = 200


class Hit(Document):
    score: float
    sha256: str | None
    """Of the media's original bytes. For a post, its best image's or clip's, if it has one."""
    kind: Kind | None
    source: str
    url: str | None
    """The post's page or, for an import without one, the file of its image or other media."""
    title: str
    ocr: str | None
    post: str
    image_url: str | None
    """The address of the image, the video or the sound."""
    excerpt: str
    author: str | None
    published: date | None
    signals: dict[str, float]
    """What the "picture", its "writing" and the "post" add to the score."""
    copies: int
    """Other files of the same picture that ranked near it, and are left out."""


def collapse(ranked: Sequence[Found], k: int) -> list[tuple[Found, int]]:
    """The best k distinct things, each with the number of its near-duplicates."""
    kept: list[Found] = []
    copies, seen, originals = [0] * min(k, len(ranked)), set(), Originals(min(k, len(ranked)))
    for found in ranked:
        look = None
        if found.scope.finds_media:
            gallery, row = _media(found)
            key, ocr, miniature = gallery.details(row)
            if key in seen:  # it is in several segments
                continue
            seen.add(key)
            look = Look(miniature, gallery.vectors[row : row + 1][0], ocr) if miniature else None
        if look and (place := originals.place_of(look)) is not None:
            copies[place] += 1
        elif len(kept) < k:
            if look:
                originals.add(len(kept), look)
            kept.append(found)
    return list(zip(kept, copies, strict=False))


def to_hit(found: Found, copies: int, query: Queries) -> Hit:
    post_row, text_row, media_row = found.scope.links[:, found.link].tolist()
    segment = found.scope.segment
    post, keys = segment.post(post_row), segment.texts.table["key"]
    matched = (text for text in post.titled_texts if text.key == keys[text_row].as_py())
    kind = checksum = ocr = None
    if media_row != ABSENT:
        gallery, row = _media(found)
        assert gallery.name != "text"
        kind, (checksum, ocr, _) = kind_in(gallery.name), gallery.details(row)
    image_url = next((m.url for m in post.media if (m.kind, m.sha256) == (kind, checksum)), None)
    others = (m.url for m in post.media if m.kind != "image" and m.sha256 not in segment.held)
    return Hit(
        score=round(found.score, 4),
        sha256=checksum,
        kind=kind,
        source=post.source,
        url=post.url or image_url or next(others, None),
        title=post.title,
        ocr=ocr,
        post=post.id,
        image_url=image_url,
        excerpt=next((text.body for text in matched), "")[:EXCERPT_LENGTH],
        author=post.author,
        published=post.published,
        signals={name: round(share, 4) for name, share in _signals(found, query)},
        copies=copies,
    )


def _media(found: Found) -> tuple[Gallery, int]:
    return found.scope.segment.media(int(found.scope.links[2, found.link]))


def _signals(found: Found, query: Queries) -> Iterator[tuple[str, float]]:
    context = max(found.context, 0)
    own = found.score - context
    media, post = (own, context) if found.scope.media_leads else (context, own)
    if media:
        gallery, row = _media(found)
        assert gallery.name != "text"
        model, items = query[gallery.name]
        # The writing's share is what the score would lose if it shared nothing with the query.
        nothing = np.zeros((2, 1), np.float32)
        unmatched = gallery.compare(items, nothing, np.array([row]))._replace(written=nothing[0])
        (picture,) = model.match(items, unmatched).tolist()
        yield "picture", picture
        if unmatched.term_counts.any():
            yield "writing", media - picture
    if post:
        yield "post", post
