"""What is behind a hit: its post, its pictures, its writing and its original."""

import math
from contextlib import suppress

from fastapi import APIRouter, HTTPException, Request, Response
from PIL import Image

from corpus.errors import UnreadableError
from corpus.media import MAX_JPEG_SIDE, decode, measure, to_jpeg
from corpus.settings import ShardSettings
from tuwen.service.catalogue import Stretch
from tuwen.service.context import Served
from tuwen.service.documents import (
    Checksum,
    MatchedLine,
    MatchedText,
    MediaDetails,
    PostDetails,
    PostMedia,
    Words,
)
from tuwen.service.downloads import download, file_type
from tuwen.service.highlights import Highlighter, box_of
from tuwen.service.live import Edition

THUMBNAIL_BYTES, THUMBNAIL_PIXELS, PREVIEW_PIXELS = 128 << 10, 300_000, 4_000_000
COMPRESSION = ShardSettings(quality=85)

router = APIRouter(prefix="/api")


class Jpeg(Response):
    media_type = "image/jpeg"

    def __init__(self, content: bytes, status_code: int = 200) -> None:
        # Not for long, so that a takedown reaches browsers too.
        super().__init__(content, status_code, {"Cache-Control": "private, max-age=60"})


@router.get("/posts/{id}")
async def describe_post(service: Served, id: str, q: Words = "") -> PostDetails:
    def describe(edition: Edition) -> PostDetails:
        if (post := edition.searcher.post(id)) is None:
            raise HTTPException(404, "the index has no such post")
        spans = Highlighter(q, edition.searcher.dictionary).spans
        title, *texts = (MatchedText(text=t, matches=spans(t)) for t in (post.title, *post.texts))
        return PostDetails(
            id=id,
            source=post.source,
            url=post.url,
            author=post.author,
            published=post.published,
            title=title,
            texts=texts,
            media=[PostMedia(**vars(item)) for item in post.media],
        )

    return await service.run(service.reads, describe)


@router.get("/media/{sha256}")
async def describe_media(service: Served, sha256: Checksum, q: Words = "") -> MediaDetails:
    def describe(edition: Edition) -> MediaDetails:
        original, size = _original(edition, sha256), None
        if (media_type := file_type(original).media_type).startswith("image/"):
            with suppress(UnreadableError):
                size = measure(original.read())
        highlighter = Highlighter(q, edition.searcher.dictionary)
        lines = edition.catalogue.lines(sha256)
        matched = [
            MatchedLine(
                text=line.text,
                box=line.box,
                matches=(spans := highlighter.spans(line.text)),
                match_boxes=[box_of(span, line, size or (1, 1)) for span in spans],
            )
            for line in lines or ()
        ]
        return MediaDetails(
            sha256=sha256,
            media_type=media_type,
            bytes=original.size,
            width=size[0] if size else None,
            height=size[1] if size else None,
            lines=None if lines is None else matched,
        )

    return await service.run(service.reads, describe)


@router.get("/media/{sha256}/thumbnail", response_class=Jpeg)
async def thumbnail(service: Served, sha256: Checksum) -> Jpeg:
    """Of an image or a video."""

    def read(edition: Edition) -> bytes | None:
        check_shown(edition, sha256)
        picture = edition.catalogue.picture(sha256)
        return picture.read() if picture and picture.size <= THUMBNAIL_BYTES else None

    def make(edition: Edition) -> bytes:
        check_shown(edition, sha256)
        picture = edition.catalogue.picture(sha256) or _original(edition, sha256)
        return _shrunk(picture, THUMBNAIL_PIXELS)

    stored = await service.run(service.reads, read)
    return Jpeg(stored or await service.run(service.decodes, make))


@router.get("/media/{sha256}/preview", response_class=Jpeg)
async def preview(service: Served, sha256: Checksum) -> Jpeg:
    """An image, upright and large enough to read, whatever its format."""

    def make(edition: Edition) -> bytes:
        return _shrunk(_original(edition, sha256), PREVIEW_PIXELS)

    return Jpeg(await service.run(service.decodes, make))


@router.get("/media/{sha256}/original", response_class=Response)
async def original(service: Served, sha256: Checksum, request: Request) -> Response:
    """The bytes as they were taken in, as a download. `Range` lets a player seek."""
    return await download(service, lambda e: _original(e, sha256), request.headers.get("range"))


def check_shown(edition: Edition, sha256: str) -> None:
    """What is held or forgotten gets the same answer as what never was."""
    if not edition.searcher.shows(sha256):
        raise _no_such_media()


def _original(edition: Edition, sha256: str) -> Stretch:
    check_shown(edition, sha256)
    if (stretch := edition.catalogue.original(sha256)) is None:
        raise _no_such_media()
    return stretch


def _no_such_media() -> HTTPException:
    return HTTPException(404, "the index has no such image, video or sound")


def _shrunk(stored: Stretch, pixels: int) -> bytes:
    if not file_type(stored).media_type.startswith("image/"):
        raise HTTPException(404, "it is not an image")
    size = measure(data := stored.read())
    scale = min(1, math.sqrt(pixels / math.prod(size)), MAX_JPEG_SIDE / max(size))
    width, height = (max(1, round(side * scale)) for side in size)
    image = decode(data, at_least=min(width, height))
    resized = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2)
    return to_jpeg(resized, COMPRESSION)
