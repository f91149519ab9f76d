"""What a search asks for, besides its query."""

import re
from datetime import date
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus.records import Document, Kind

FOUND: dict[str, Kind] = {
    "images": "image",
    "videos": "video",
    "audio": "audio",
    "image_b": "image_b",
}


class Request(Document):
    find: Literal["images", "posts", "videos", "audio", "image_b"] = "images"
    k: int = 10
    min_score: float | None = None
    site: str | None = None
    """A source's name, or the host in a post's URL."""
    since: date | None = None
    until: date | None = None

    @property
    def kind(self) -> Kind | None:
        """Of the media that are to be found; None for posts."""
        return FOUND.get(self.find)

    def admits(self, posts: pa.Table) -> Any:
        """A mask over the posts. One without a date passes no date filter."""
        conditions = []
        if self.site:
            site = self.site.rpartition("://")[2].rstrip("/")
            host = rf"^https?://(www\.)?{re.escape(site.removeprefix('www.'))}(:\d+)?(/|$)"
            is_named = pc.is_in(posts["source"], pa.array([self.site, site]))
            conditions.append(pc.or_kleene(is_named, pc.match_substring_regex(posts["url"], host)))
        if self.since:
            conditions.append(pc.greater_equal(posts["published"], self.since))
        if self.until:
            conditions.append(pc.less_equal(posts["published"], self.until))
        masks = [condition.fill_null(False).to_numpy() for condition in conditions]
        return np.logical_and.reduce([np.ones(len(posts), bool), *masks])
