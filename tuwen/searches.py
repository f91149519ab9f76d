"""`search`: from what was typed to results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from pydantic import ConfigDict, ValidationError, ValidationInfo, field_validator

from corpus import media
from corpus.dates import read_date
from corpus.errors import InputError, UnreadableError
from corpus.records import Document, Storable, storable
from retrieval.hits import Hit
from retrieval.request import Request
from retrieval.search import Searcher


class TypedRequest(Request):
    """As people give it, on the command line, over HTTP and in Python."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @field_validator("since", "until", mode="before")
    @classmethod
    def _in_any_spelling(cls, day: object, field: ValidationInfo) -> date | None:
        if day in (None, ""):
            return None
        with suppress(ValueError):  # of any century
            return date.fromisoformat(str(day))
        try:
            return read_date(str(field.field_name), str(day))
        except UnreadableError as error:  # which, of a search, would mean its image
            raise InputError(str(error)) from None


def read_request(options: Mapping[str, object]) -> Request:
    try:
        return TypedRequest.model_validate(options)
    except ValidationError as error:
        problems = (": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
        raise InputError("; ".join(problems)) from None


class Result(Document):
    query: Storable
    hits: list[Hit]


def search_texts(searcher: Searcher, queries: Sequence[str], request: Request) -> list[Result]:
    found = zip(queries, searcher.by_texts(list(map(storable, queries)), request), strict=True)
    return [Result(query=query, hits=hits) for query, hits in found]


def search_image(searcher: Searcher, path: Path, request: Request, is_b: bool = False) -> Result:
    option, search = ("--image-b", searcher.by_image_b) if is_b else ("--image", searcher.by_image)
    try:
        return Result(query=str(path), hits=search(media.read_file(path), request))
    except UnreadableError as error:
        raise InputError(f"{option} {path}: {error}") from None


def read_queries(path: Path) -> list[str]:
    """A query a line."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise InputError(f"--queries {path}: cannot read it as UTF-8 text ({error})") from None
    queries = [line.strip() for line in lines if line.strip()]
    if not queries:
        raise InputError(f"--queries {path}: the file holds no query")
    return queries
