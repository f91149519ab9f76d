"""What the crawl's subprocess is told, and what it answers: JSON, a line at a time."""

from datetime import date
from typing import Self

from corpus.records import Document, Post
from corpus.reports import SourceReport
from corpus.settings import CrawlSettings, Source


class Order(Document):
    workspace: str
    lease: str = ""
    """The parent's, under which the crawl publishes."""
    sources: tuple[Source, ...]
    settings: CrawlSettings
    mask: bool = True
    full: bool = False
    confirm_removals: bool = False
    preview: str | None = None
    """A page of the only source, which is then not crawled."""


class Previewed(Document):
    url: str | None
    title: str
    author: str | None
    published: date | None
    text: str
    images: list[dict[str, str]]

    @classmethod
    def of(cls, post: Post) -> Self:
        images = [{"url": item.url, "sha256": item.sha256} for item in post.media]
        fields = post.to_fields() | {"text": "\n".join(post.texts), "images": images}
        return cls.model_validate(fields)


class Preview(Document):
    url: str
    profile: str | None
    selected: list[str]
    """The fields that the profile's selectors found."""
    template_pages: int
    is_template_stored: bool
    post: Previewed | None
    entries: list[Previewed]
    links: list[str]
    problems: list[str]


class Event(Document):
    pages: int = 0
    report: SourceReport | None = None
    preview: Preview | None = None
    error: str | None = None
    """Why the whole crawl has stopped."""
