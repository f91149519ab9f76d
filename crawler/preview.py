"""What the next crawl of a source would start from. This sends no request."""

from collections.abc import Mapping

from corpus.batches import Version
from corpus.settings import CrawlSettings, Source
from corpus.takedowns import read_marks
from corpus.workspace import Workspace
from crawler.frontier import Frontier, rotation_share
from crawler.memory import Memory
from crawler.urls import Scope


def describe_crawl(
    workspace: Workspace,
    source: Source,
    settings: CrawlSettings,
    known: Mapping[str, Version],
    full: bool,
) -> str:
    memory = Memory(workspace, source, known)
    if not memory.entries:
        return f"{source.name}: every page, since it has not been crawled"
    frontier = Frontier(memory.entries, Scope(source), read_marks(workspace), cursor="")
    frontier.start(full)
    first = len(frontier)
    if full or memory.why_all_due:
        why = f", since {memory.why_all_due}" if memory.why_all_due else ""
        return f"{source.name}: {first} known pages and any new ones{why}"
    posts = len({entry.post for entry in memory.entries.values() if entry.post})
    frontier.recheck(rotation_share(posts, settings))
    rest = f"any new ones, and {len(frontier) - first} in rotation"
    return f"{source.name}: {first} lists and left-over pages, {rest}"
