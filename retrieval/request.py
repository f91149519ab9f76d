"""What a search asks for, besides its query."""

import re
from datetime import date
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import Field

from corpus.mapping import as_array
from corpus.records import Document, Kind
from corpus.words import fold

FOUND: dict[str, Kind] = {
    "images": "image",
    "videos": "video",
    "audio": "audio",
    "image_b": "image_b",
}


class Filters(Document):
    find: Literal["images", "posts", "videos", "audio", "image_b"] = "images"
    site: str | None = None
    """A source's name, or the host in a post's URL."""
    author: str | None = None
    """Any part of the author's name, in either script and any case."""
    since: date | None = None
    until: date | None = None

    @property
    def kind(self) -> Kind | None:
        """Of the media that are to be found; None for posts."""
        return FOUND.get(self.find)

    def admits(self, posts: pa.Table) -> NDArray[np.bool_]:
        """A mask over the posts. One without a date passes no date filter."""
        conditions = []
        if self.site:
            site = self.site.rpartition("://")[2].rstrip("/")
            host = rf"(?i)^https?://(www\.)?{re.escape(site.removeprefix('www.'))}(:\d+)?(/|$)"
            is_named = pc.is_in(posts["source"], pa.array([self.site, site]))
            conditions.append(pc.or_kleene(is_named, pc.match_substring_regex(posts["url"], host)))
        if wanted := fold(self.author or "").strip():
            authors = posts["author"].unique().drop_null().to_pylist()
            named = pa.array([name for name in authors if wanted in fold(name)], pa.string())
            conditions.append(pc.is_in(posts["author"], named))
        if self.since:
            conditions.append(pc.greater_equal(posts["published"], self.since))
        if self.until:
            conditions.append(pc.less_equal(posts["published"], self.until))
        masks = [as_array(one.fill_null(False).cast(pa.uint8())) > 0 for one in conditions]
        return np.asarray(np.logical_and.reduce([np.ones(len(posts), bool), *masks]))


class Request(Filters):
    k: int = Field(10, ge=1)
    min_score: float | None = None
    sort: Literal["score", "date"] = "score"
    """By date, the k best are given newest first."""

    @property
    def filters(self) -> Filters:
        return Filters(**{name: getattr(self, name) for name in Filters.model_fields})
