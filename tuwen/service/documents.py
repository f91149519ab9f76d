"""What the HTTP API takes and gives. The OpenAPI description is made from these."""

from datetime import date
from typing import Annotated, Any, Literal

from fastapi import Path, Query
from pydantic import AfterValidator, Field, model_validator

from corpus.records import Document
from retrieval.hits import Hit
from retrieval.request import Request
from tuwen.searches import TypedRequest
from tuwen.service.highlights import Box, Span

MAX_QUERY, MAX_HITS = 20_000, 1000
FIND = Request.model_fields["find"].annotation

Checksum = Annotated[
    str,
    Path(pattern="^[0-9a-fA-F]{64}$", description="Of the original bytes."),
    AfterValidator(lambda checksum: checksum.lower()),
]
Words = Annotated[str, Query(max_length=MAX_QUERY, description="The query whose words to mark.")]
Spans = Annotated[list[Span], Field(description="The query's words: start and end in code points.")]


class Search(TypedRequest):
    k: int = Field(Request().k, ge=1, le=MAX_HITS)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends the fields that were left empty too."""
        return {name: value for name, value in given.items() if value != "" or name == "q"}


class TextSearch(Search):
    q: str = Field(max_length=MAX_QUERY, description="Keywords, a sentence or a whole post.")
    excerpt: Literal["start", "match"] = Field(
        "start", description="A post's start, or the part of it with most of the query's words."
    )


class ImageSearch(Search):
    find: FIND = "posts"  # type: ignore[valid-type]
    is_image_b: bool = Field(False, description="The upload is of the second image modality.")


class Matches(Document):
    title: Spans
    excerpt: Spans
    ocr: Spans


class MatchedHit(Hit):
    matches: Matches


class Found(Document):
    hits: list[MatchedHit]
    notes: list[str] = Field(description="Such as that no post passes the filters.")


class MatchedText(Document):
    text: str
    matches: Spans


class MatchedLine(MatchedText):
    box: Box = Field(description="Left, top, right and bottom, as shares of the image's size.")
    match_boxes: list[Box]


class MediaDetails(Document):
    sha256: str
    media_type: str
    bytes: int
    width: int | None = Field(description="Of an image, in pixels, when upright.")
    height: int | None
    lines: list[MatchedLine] | None = Field(description="Null unless OCR was run on it.")


class PostMedia(Document):
    sha256: str
    kind: str
    url: str


class PostDetails(Document):
    id: str
    source: str
    url: str | None
    author: str | None
    published: date | None
    title: MatchedText
    texts: list[MatchedText]
    media: list[PostMedia]


class About(Document):
    index: str
    counts: dict[str, int]
    sources: list[str]
    finds: list[str] = Field(description="The values of `find` that this index has anything for.")
    max_upload_bytes: int
    max_upload_pixels: int


class Health(Document):
    status: Literal["ok", "stale", "closed"]


class Failure(Document):
    error: str
