"""When a source gets another name, all that the workspace has of it follows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from corpus.erasure import edit_batch
from corpus.parquet import read_parquet
from corpus.posts import POSTS
from corpus.records import Post
from corpus.reports import Standing, read_standings, rename_standing
from corpus.rewriting import Rewrite
from corpus.settings import Settings, Source
from corpus.takedowns import list_takedowns, order_takedown, read_marks
from corpus.workspace import FILES, JOURNALS, LEDGERS, REPORTS, Workspace

RECORDS = (JOURNALS, FILES, LEDGERS, REPORTS)
"""The reports are last, since they tell that a rename is unfinished."""


def find_renames(workspace: Workspace, sources: Sequence[Source]) -> dict[str, str]:
    """New names by old ones. A source never goes back from a given name to a default one."""
    named = [source for source in sources if source.name not in source.default_names]
    identities = {source.name: source.identity for source in sources}
    renames = {
        old: source.name
        for source in named
        for old in source.default_names - identities.keys()
        if any(workspace.series(kind, old).names() for kind in RECORDS)
    }
    standings = {one.report.name: one for one in read_standings(workspace)} if named else {}
    for old, standing in standings.items():
        if identities.get(old) != standing.identity:
            heirs = (one.name for one in named if identities[one.name] == standing.identity)
            if new := next((n for n in heirs if _inherits(n, standings.get(n), standing)), None):
                renames[old] = new
    return renames


def _inherits(name: str, own: Standing | None, former: Standing) -> bool:
    """Not if it has a past of its own at that place. A copy is what a killed rename leaves."""
    return own is None or own.identity != former.identity or own == former.renamed(name)


def due_renames(workspace: Workspace, settings: Settings) -> dict[str, str]:
    """A forgotten source has nothing left to move."""
    allowed = filter(read_marks(workspace).allows, settings.every_source)
    return find_renames(workspace, list(allowed))


def first_moves(renames: Mapping[str, str]) -> Mapping[str, str]:
    """A name that another source takes over is vacated first, so that a kill mixes no posts."""
    return {old: f"{old} (renamed)" for old in renames if old in renames.values()} or renames


def rename_posts(rewrite: Rewrite, renames: Mapping[str, str]) -> None:
    """Outdated versions too, so that a takedown of the source finds them."""

    def renamed(post: Post) -> Post:
        return replace(post, source=renames.get(post.source, post.source))

    for batch in list(rewrite.batches):
        sources = read_parquet(rewrite.units[batch], POSTS, ["source"])["source"]
        if renames.keys() & sources.to_pylist():
            edit_batch(rewrite, batch, renamed)


def rename_marks(workspace: Workspace, renames: Mapping[str, str]) -> None:
    for takedown in list_takedowns(workspace):
        marks = read_marks(workspace, [takedown.id])
        for old, new in renames.items():
            if moved := marks.likenesses_moved(old, new):
                order_takedown(workspace, moved, follows=takedown.follows)


def rename_records(workspace: Workspace, renames: Mapping[str, str]) -> None:
    """Those that the new name has already are kept."""
    for old, new in renames.items():
        for kind in (FILES, LEDGERS):
            unit, target = workspace.series(kind, old).newest(), workspace.series(kind, new)
            if unit and not target.names():
                target.append({file: unit.read(file) for file in unit.manifest.files})
        rename_standing(workspace, old, new)
        for kind in RECORDS:
            workspace.series(kind, old).clear()
