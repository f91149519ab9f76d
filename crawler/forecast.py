"""What the next crawl of a source would start from. This sends no request."""

from collections.abc import Mapping

from corpus.batches import Version
from corpus.settings import Settings, Source
from corpus.takedowns import read_marks
from corpus.workspace import Workspace
from crawler.frontier import Frontier
from crawler.memory import Memory
from crawler.scope import Scope


def describe_crawl(
    workspace: Workspace,
    source: Source,
    settings: Settings,
    known: Mapping[str, Version],
    full: bool,
) -> str:
    memory = Memory(workspace, source, settings.crawl, settings.privacy.mask, known)
    if not memory.entries:
        return f"{source.name}: every page, since it has not been crawled"
    frontier = Frontier(
        memory.entries, Scope(source, memory.areas), read_marks(workspace), cursor=""
    )
    frontier.start(settings.crawl, full, memory.is_mid_round)
    why = "the lists, retries and this turn of the rotation"
    if full or memory.is_mid_round:
        why = "what is left of the full walk" if full else "what the last crawl left"
    return (
        f"{source.name}: any new pages, and {len(frontier)} known ones: {memory.why_all_due or why}"
    )
