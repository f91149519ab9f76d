"""Take what some marks name out of the batches, and out of the sources' records."""

from collections.abc import Collection

from corpus.batches import Pack
from corpus.ledger import Ledger
from corpus.marks import Marks
from corpus.posts import read_posts, read_tombstones
from corpus.reports import read_standings, redact_report
from corpus.rewriting import Rewrite, write_batches
from corpus.workspace import FILES, LEDGERS, REPORTS, Workspace


def erase_from_batches(rewrite: Rewrite, marks: Marks) -> set[str]:
    """Every version counts, outdated ones too. Returns the ids of the posts that were named."""
    named: set[str] = set()
    for batch in list(rewrite.batches):
        pairs = [(post, marks.censor(post)) for post in read_posts(rewrite.units[batch])]
        named.update(post.id for post, allowed in pairs if allowed is None)
        if any(post != allowed for post, allowed in pairs):
            # Outdated versions stay, since they are searched until their edits are prepared.
            # One that would get another id, and so escape its tombstone, does not.
            kept = [
                allowed
                for post, allowed in pairs
                if allowed and (allowed.id == post.id or rewrite.is_current(post, batch))
            ]
            unit = rewrite.units[batch]
            media = Pack(unit).read({item.sha256 for post in kept for item in post.media})
            posts = ((post, media) for post in kept)
            rewrite.replace([batch], write_batches(rewrite.units, posts, read_tombstones(unit)))
    return named


def erase_from_sources(workspace: Workspace, marks: Marks, takedowns: Collection[str]) -> None:
    for series in workspace.all_series(LEDGERS):
        if series.names():
            Ledger(series).redact(marks, takedowns)
    for standing in read_standings(workspace):
        if marks.names_source(name := standing.report.name):
            for kind in (LEDGERS, FILES, REPORTS):
                workspace.series(kind, name).clear()
        else:
            redact_report(workspace, standing, marks.is_mentioned_in)
