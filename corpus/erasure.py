"""Take what some marks name, or personal numbers, out of the batches and the sources' records."""

from collections.abc import Collection, Iterable

from corpus.batches import Pack
from corpus.ledger import Ledger
from corpus.marks import Marks
from corpus.posts import read_posts, read_tombstones
from corpus.privacy import mask_post
from corpus.reports import read_standings, redact_report
from corpus.rewriting import Edit, Rewrite, write_batches
from corpus.snapshots import Snapshot
from corpus.units import Units
from corpus.workspace import FILES, LEDGERS, REPORTS, Workspace


def erase_from_batches(rewrite: Rewrite, marks: Marks) -> set[str]:
    """Every version counts, outdated ones too. Returns the ids of the posts that were named."""
    return {
        key for batch in list(rewrite.batches) for key in edit_batch(rewrite, batch, marks.censor)
    }


def edit_batch(rewrite: Rewrite, batch: str, edit: Edit) -> set[str]:
    """Returns the ids of the posts that the edit leaves out."""
    unit = rewrite.units[batch]
    pairs = [(post, edit(post)) for post in read_posts(unit)]
    if any(post != allowed for post, allowed in pairs):
        # Outdated versions stay, since they are searched until their edits are prepared.
        # One that would get another id, and so escape its tombstone, does not.
        kept = [
            allowed
            for post, allowed in pairs
            if allowed and (allowed.id == post.id or rewrite.is_current(post, batch))
        ]
        media = Pack(unit).read({item.sha256 for post in kept for item in post.media})
        posts = ((post, media) for post in kept)
        rewrite.replace([batch], write_batches(rewrite.units, posts, read_tombstones(unit)))
    return {post.id for post, allowed in pairs if allowed is None}


def unmasked_batches(batches: Units, snapshot: Snapshot, names: Iterable[str]) -> list[str]:
    """Those that hold personal numbers. One that was prepared with masking on does not."""
    clean = set(snapshot.prepared if snapshot.screening.settings.mask else ())
    doubtful = (name for name in names if name not in clean)
    read = batches.map(lambda unit: (unit.name, read_posts(unit)), doubtful)
    return [name for name, posts in read if any(mask_post(post) != post for post in posts)]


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
