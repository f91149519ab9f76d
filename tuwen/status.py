"""What a workspace holds, and how much of it is searchable."""

from collections import Counter

from corpus.posts import current_posts
from corpus.records import Document, SetAside
from corpus.reports import read_reports
from corpus.shards import TUPLES, set_aside_in
from corpus.workspace import Workspace


class SourceStatus(Document):
    name: str
    posts: int
    error: str | None


class Status(Document):
    workspace: str
    posts: int
    images: int
    indexed_posts: int
    indexed_images: int
    set_aside: list[SetAside]
    sources: list[SourceStatus]
    model: str | None
    model_summary: str | None
    shards: list[str]
    """The tar files that `prepare` last made."""


def read_status(workspace: Workspace) -> Status:
    snapshot = workspace.snapshot()
    posts: Counter[str] = Counter()
    images: set[str] = set()
    for post in current_posts(workspace.batches, snapshot.batches):
        posts[post.source] += 1
        images.update(media.sha256 for media in post.media)
    reports = read_reports(workspace, snapshot)
    live = snapshot.live
    indexed = workspace.indexes[live.index].manifest.counts if live else {}
    return Status(
        workspace=workspace.location,
        posts=posts.total(),
        images=len(images),
        indexed_posts=indexed.get("posts", 0),
        indexed_images=indexed.get("images", 0),
        set_aside=[record for report in reports for record in report.set_aside]
        + set_aside_in(workspace.shards, snapshot.shards),
        sources=[SourceStatus(name=r.name, posts=posts[r.name], error=r.error) for r in reports],
        model=live and live.model,
        model_summary=live and workspace.models[live.model].manifest.details["summary"],
        shards=[workspace.shards[name].url(TUPLES) for name in snapshot.shards],
    )
