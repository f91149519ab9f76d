"""What the crawl's subprocess is told, and what it answers: JSON, a line at a time."""

from corpus.records import Document
from corpus.reports import SourceReport
from corpus.settings import CrawlSettings, Source


class Order(Document):
    workspace: str
    sources: tuple[Source, ...]
    settings: CrawlSettings


class Event(Document):
    pages: int = 0
    batch: str | None = None
    report: SourceReport | None = None
    error: str | None = None
    """Why the whole crawl has stopped."""
