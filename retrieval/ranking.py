"""Rank the proposed candidates of every segment, and keep the best hit for each image or post."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from corpus.records import Document
from modeling.engine import Floats, Ints
from modeling.items import Items
from modeling.model import Model
from retrieval.gallery import Gallery
from retrieval.request import Request
from retrieval.segment import ABSENT, Segment

MIN_DEPTH = 256
DEPTH_PER_HIT = 8
EXCERPT_LENGTH = 200


class Hit(Document):
    score: float
    sha256: str | None
    """Of the image's original bytes. For a post, its best image's, if it has one."""
    source: str
    url: str | None
    """The post's page or, for an import without one, the file of its image or other media."""
    title: str
    ocr: str | None
    post: str
    image_url: str | None
    excerpt: str
    author: str | None
    published: date | None


def rank(model: Model, segments: Sequence[Segment], query: Items, request: Request) -> list[Hit]:
    hits = [hit for segment in segments for hit in _rank_segment(model, segment, query, request)]
    best: dict[str | None, Hit] = {}
    for hit in sorted(hits, key=lambda hit: (-hit.score, hit.post, hit.sha256 or "")):
        if request.min_score is None or hit.score >= request.min_score:
            best.setdefault(hit.sha256 if request.find == "images" else hit.post, hit)
    return list(best.values())[: request.k]


def _rank_segment(model: Model, segment: Segment, query: Items, request: Request) -> Iterator[Hit]:
    finds_images = request.find == "images"
    posts, texts, images = _candidates(segment, query, request)
    text_scores = _scores(model, query, segment.texts, texts)
    image_scores = _scores(model, query, segment.images, images)
    own, context = (image_scores, text_scores) if finds_images else (text_scores, image_scores)
    # An image's post, or a post's image, can speak for it but never against it.
    scores = own + np.maximum(context, 0)
    order = np.lexsort((-context, -scores))
    _, firsts = np.unique((images if finds_images else posts)[order], return_index=True)
    for link in order[np.sort(firsts)[: request.k]]:
        yield _hit(segment, float(scores[link]), int(posts[link]), int(images[link]))


def _candidates(segment: Segment, query: Items, request: Request) -> Ints:
    """The links of the admitted posts that have a proposed text or image."""
    posts, _, images = segment.links
    admitted = request.admits(segment.posts)[posts]
    if request.find == "images":
        admitted &= images != ABSENT
    posts, texts, images = links = segment.links[:, admitted]
    depth = max(MIN_DEPTH, DEPTH_PER_HIT * request.k)
    proposed = np.isin(texts, segment.texts.propose(query, texts[texts != ABSENT], depth))
    proposed |= np.isin(images, segment.images.propose(query, images[images != ABSENT], depth))
    return links[:, np.isin(posts, posts[proposed])]


def _scores(model: Model, query: Items, gallery: Gallery, rows: Ints) -> Floats:
    """Zero, which is neutral, where a post has no text or no image."""
    scores = np.zeros(len(rows), np.float32)
    distinct, places = np.unique(rows[rows != ABSENT], return_inverse=True)
    if len(distinct):
        scores[rows != ABSENT] = model.match(query, gallery.items(distinct))[0][places]
    return scores


def _hit(segment: Segment, score: float, post_row: int, image_row: int) -> Hit:
    post = segment.post(post_row)
    checksum, ocr = (None, None) if image_row == ABSENT else segment.image(image_row)
    image_url = next((media.url for media in post.images if media.sha256 == checksum), None)
    other_url = next((media.url for media in post.media if media.kind != "image"), None)
    return Hit(
        score=round(score, 4),
        sha256=checksum,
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
