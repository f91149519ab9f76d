"""Tell links to files from links to pages."""

from functools import lru_cache

from scrapy.linkextractors import IGNORED_EXTENSIONS

from corpus.media import SUFFIXES
from crawler.urls import CACHED, suffix_of

OTHER_FILES = ("xml", "gz", "wps", "txt", "bib", "caj", "json", "csv")
FILE_SUFFIXES = SUFFIXES | {f".{name}" for name in (*IGNORED_EXTENSIONS, *OTHER_FILES)}


@lru_cache(maxsize=CACHED)
def is_file(url: str) -> bool:
    """Whether a link leads to an attachment or a picture and not to a page."""
    return suffix_of(url) in FILE_SUFFIXES
