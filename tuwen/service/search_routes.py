"""Search by a text, by an uploaded image, and by an image of the index."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, get_args

import anyio
from fastapi import APIRouter, HTTPException, Query
from fastapi import Request as HttpRequest

from corpus import progress
from corpus.indexes import live_of
from corpus.media import measure
from retrieval.hits import EXCERPT_LENGTH, Hit
from retrieval.request import Request
from retrieval.search import Searcher
from tuwen.searches import search_texts
from tuwen.service.context import Limits, Served
from tuwen.service.documents import (
    FIND,
    About,
    Checksum,
    Found,
    ImageSearch,
    MatchedHit,
    Matches,
    Search,
    TextSearch,
)
from tuwen.service.highlights import Highlighter
from tuwen.service.live import Edition
from tuwen.service.media_routes import check_shown

UPLOAD_SECONDS = 120
RAW_IMAGE = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}

router = APIRouter(prefix="/api")


@router.get("/search")
async def search_by_text(service: Served, asked: Annotated[TextSearch, Query()]) -> Found:
    def search(edition: Edition) -> Found:
        return _found(edition, lambda s: search_texts(s, [asked.q], asked)[0].hits, asked)

    return await service.run(service.searches, search)


@router.post("/search/image", openapi_extra={"requestBody": RAW_IMAGE})
async def search_by_image(
    service: Served, upload: HttpRequest, asked: Annotated[ImageSearch, Query()]
) -> Found:
    """The body is the image's bytes, and is not kept."""
    with service.uploads.place():
        data = await _read_body(upload, service.limits)
        await service.reads.turn(lambda: _check_pixels(data, service.limits))

        def search(edition: Edition) -> Found:
            by = Searcher.by_image_b if asked.is_image_b else Searcher.by_image
            return _found(edition, lambda searcher: by(searcher, data, asked))

        return await service.uploads.turn(lambda: service.live.use(search))


@router.get("/search/like/{sha256}")
async def search_by_indexed_image(
    service: Served, sha256: Checksum, asked: Annotated[Search, Query()]
) -> Found:
    """More like this. A video or a sound finds only its own kind, or posts."""

    def search(edition: Edition) -> Found:
        check_shown(edition, sha256)
        return _found(edition, lambda searcher: searcher.by_indexed(sha256, asked))

    return await service.run(service.searches, search)


@router.get("/index")
async def describe_index(service: Served) -> About:
    """What can be searched, and the limits."""

    def describe(edition: Edition) -> About:
        counts, finds = edition.searcher.counts, get_args(FIND)
        return About(
            index=live_of(edition.searcher.snapshot).index,
            counts=counts,
            sources=list(edition.searcher.sources),
            finds=[f for f in finds if counts.get(f) or counts.get(Request(find=f).kind or f)],
            max_upload_bytes=service.limits.upload_bytes,
            max_upload_pixels=service.limits.upload_pixels,
        )

    return await service.run(service.reads, describe)


class _Notes(progress.Watcher):
    def __init__(self) -> None:
        self.taken: list[str] = []

    def note(self, message: str) -> None:
        self.taken.append(message)


def _found(
    edition: Edition, search: Callable[[Searcher], list[Hit]], text: TextSearch | None = None
) -> Found:
    with progress.watched_by(notes := _Notes()):
        hits = search(edition.searcher)
    highlighter = Highlighter(text.q if text else "", edition.searcher.dictionary)

    @cache
    def passage(post_id: str) -> str | None:
        post = edition.searcher.post(post_id) if text and text.excerpt == "match" else None
        return highlighter.passage(post.texts, EXCERPT_LENGTH) if post else None

    def matched(hit: Hit) -> MatchedHit:
        fields = dict(hit, excerpt=passage(hit.post) or hit.excerpt)
        found = {name: highlighter.spans(fields[name] or "") for name in Matches.model_fields}
        return MatchedHit(**fields, matches=Matches(**found))

    return Found(hits=list(map(matched, hits)), notes=notes.taken)


async def _read_body(upload: HttpRequest, limits: Limits) -> bytes:
    """A declared length is refused before any of the body is read."""

    def check(length: int) -> None:
        if length > limits.upload_bytes:
            limit = f"{limits.upload_bytes / (1 << 20):g} MB"
            raise HTTPException(413, f"the image is over the limit of {limit}")

    check(int(upload.headers.get("content-length", 0)))
    if upload.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the image's bytes as the body, and not as a form")
    body = bytearray()
    with anyio.move_on_after(UPLOAD_SECONDS):
        async for chunk in upload.stream():
            check(len(body) + len(chunk))
            body += chunk
        return bytes(body)
    raise HTTPException(408, f"the image did not arrive within {UPLOAD_SECONDS} seconds")


def _check_pixels(data: bytes, limits: Limits) -> None:
    width, height = measure(data)
    if width * height > limits.upload_pixels:
        limit = f"{limits.upload_pixels:,} pixels"
        raise HTTPException(413, f"the image is {width} × {height}, over the limit of {limit}")
