"""What the crawl's subprocess is told, and what it answers: JSON, a line at a time."""

from corpus.records import Document
from corpus.reports import SourceReport
from corpus.settings import CrawlSettings, Source


class Order(Document):
    workspace: str
    lease: str
    """The parent's, under which the crawl publishes."""
    sources: tuple[Source, ...]
    settings: CrawlSettings
    full: bool = False
    confirm_removals: bool = False


class Event(Document):
    pages: int = 0
    report: SourceReport | None = None
    error: str | None = None
    """Why the whole crawl has stopped."""
