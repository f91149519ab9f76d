"""Rank the proposed candidates of every segment, and keep the best hit for each thing found."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from corpus.records import Document, Kind
from modeling.engine import Floats, Ints
from modeling.items import Items
from modeling.model import Model
from modeling.transition import Space, Transition, kind_in
from retrieval.gallery import Gallery
from retrieval.request import Request
from retrieval.segment import ABSENT, Segment

MIN_DEPTH = 256
DEPTH_PER_HIT = 8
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


class Query(NamedTuple):
    """One query, as a model has projected it."""

    model: Model | Transition
    items: Items


Queries = Mapping[Space, Query]
"""For each space of media that counts. Texts count only if there is one for "image"."""


def rank(segments: Sequence[Segment], queries: Queries, request: Request) -> list[Hit]:
    hits = [hit for segment in segments for hit in _rank_segment(segment, queries, request)]
    best: dict[str | None, Hit] = {}
    for hit in sorted(hits, key=lambda hit: (-hit.score, hit.post, hit.sha256 or "")):
        if request.min_score is None or hit.score >= request.min_score:
            best.setdefault(hit.sha256 if request.kind else hit.post, hit)
    return list(best.values())[: request.k]


def _rank_segment(segment: Segment, queries: Queries, request: Request) -> Iterator[Hit]:
    kinds = [
        kind for kind in segment.rows if kind in queries and request.kind in (None, kind_in(kind))
    ]
    if not kinds:
        return
    posts, texts, media = _candidates(segment, queries, kinds, request)
    text_scores, media_scores = np.zeros((2, len(posts)), np.float32)
    if counts_texts := "image" in queries:
        text_scores = _scores(queries["image"], segment.texts, texts)
    for kind in kinds:
        rows = _gallery_rows(media, segment.rows[kind])
        media_scores += _scores(queries[kind], segment.galleries[kind], rows)
    by_media = request.kind or not counts_texts
    own, context = (media_scores, text_scores) if by_media else (text_scores, media_scores)
    # An image's post, or a post's image, can speak for it but never against it.
    scores = own + np.maximum(context, 0)
    order = np.lexsort((-context, -scores))
    _, firsts = np.unique((media if request.kind else posts)[order], return_index=True)
    for link in order[np.sort(firsts)[: request.k]]:
        yield _hit(segment, float(scores[link]), int(posts[link]), int(media[link]))


def _candidates(segment: Segment, queries: Queries, kinds: list[Space], request: Request) -> Ints:
    """The links of the admitted posts that have a proposed text, image or clip."""
    links = segment.links[:, request.admits(segment.posts)[segment.links[0]]]
    counts = np.any([_gallery_rows(links[2], segment.rows[k]) != ABSENT for k in kinds], axis=0)
    links[2, ~counts] = ABSENT
    if "image" in queries and not request.kind:
        counts |= links[1] != ABSENT
    posts, texts, media = links = links[:, counts]
    depth = max(MIN_DEPTH, DEPTH_PER_HIT * request.k)

    def is_proposed(gallery: Gallery, query: Query, rows: Ints) -> Any:
        return np.isin(rows, gallery.propose(query.items, rows[rows != ABSENT], depth))

    proposed = np.zeros(len(posts), bool)
    if "image" in queries:
        proposed = is_proposed(segment.texts, queries["image"], texts)
    for kind in kinds:
        rows = _gallery_rows(media, segment.rows[kind])
        proposed |= is_proposed(segment.galleries[kind], queries[kind], rows)
    return links[:, np.isin(posts, posts[proposed])]


def _gallery_rows(media: Ints, rows: range) -> Ints:
    """Media of other kinds are absent from it."""
    return np.where((rows.start <= media) & (media < rows.stop), media - rows.start, ABSENT)


def _scores(query: Query, gallery: Gallery, rows: Ints) -> Floats:
    """Zero, which is neutral, where a post has no text or no such media."""
    scores = np.zeros(len(rows), np.float32)
    distinct, places = np.unique(rows[rows != ABSENT], return_inverse=True)
    if len(distinct):
        scores[rows != ABSENT] = query.model.match(query.items, gallery.items(distinct))[0][places]
    return scores


def _hit(segment: Segment, score: float, post_row: int, media_row: int) -> Hit:
    post = segment.post(post_row)
    kind, checksum, ocr = (None, None, None) if media_row == ABSENT else segment.media(media_row)
    image_url = next((m.url for m in post.media if (m.kind, m.sha256) == (kind, checksum)), None)
    other_url = next((media.url for media in post.media if media.kind != "image"), None)
    return Hit(
        score=round(score, 4),
        sha256=checksum,
        kind=kind,
        source=post.source,
        url=post.url or image_url or other_url,
        title=post.title,
        ocr=ocr,
        post=post.id,
        image_url=image_url,
        excerpt=next(iter(post.texts), "")[:EXCERPT_LENGTH],
        author=post.author,
        published=post.published,
    )
