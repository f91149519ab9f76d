"""What a writer sees to first: noted damage, pending takedowns and renamed sources.

All commit replacements, switch the snapshot once, and then delete the originals. A kill leaves
the cause standing, so the next writer finishes the job.
"""

import time
from collections.abc import Mapping

from corpus import progress
from corpus.erasure import erase_from_batches, erase_from_sources
from corpus.renames import rename_marks, rename_posts, rename_records
from corpus.repair import salvage_batches, still_damaged, without_models
from corpus.rewriting import Rewrite
from corpus.takedowns import list_takedowns, pending_takedowns, pin_matches, read_marks
from corpus.units import Tally, units_of
from corpus.workspace import Writer
from modeling.machine_copies import collect_garbage_and_copies
from modeling.model_unit import was_fitted_on
from pipelines.prepare import reshard
from pipelines.pruning import prune_caches
from pipelines.runner import Runner
from retrieval.upkeep import erase_from_index, without_damage

READERS_PATIENCE = 60


def repair(writer: Writer, runner: Runner) -> Tally:
    workspace, snapshot = writer.workspace, writer.snapshot
    notes = workspace.noted_damage()
    damaged = still_damaged(workspace, notes)
    batches = salvage_batches(workspace, snapshot, damaged)
    order = tuple(dict.fromkeys(name for names in batches.values() for name in names))
    writer.confirm()
    for unit in damaged - {f"batches/{name}" for name in snapshot.batches}:
        progress.note(f"{unit} was damaged, and is made again where it is needed")
        units, name = units_of(workspace.store, unit)
        units.delete(name)
    changes = without_models(snapshot, damaged)
    for field in ("live", "rollback"):
        changes[field] = changes[field] and without_damage(workspace, changes[field], damaged)
    prepared = [name for old in snapshot.prepared for name in batches[old]]
    writer.publish(batches=order, **reshard(writer, runner, prepared), **changes)
    for name in set(snapshot.batches) - set(order):
        workspace.batches.delete(name)
    for path in notes.values():
        workspace.store.delete(path)
    return Tally(made=len(damaged))


def erase(writer: Writer, runner: Runner) -> Tally:
    """Readers of earlier snapshots are given a minute; after that the next writer finishes."""
    workspace, snapshot = writer.workspace, writer.snapshot
    for takedown in list_takedowns(workspace):
        if not (takedown.follows or takedown.id in snapshot.erased):
            pin_matches(workspace, snapshot, takedown.id)
    pending = pending_takedowns(workspace, snapshot)
    marks = read_marks(workspace, pending)
    rewrite = Rewrite(workspace.batches, snapshot)
    named = erase_from_batches(rewrite, marks) | marks.posts | marks.images
    flagged = {name for name in snapshot.models if was_fitted_on(workspace.models[name], named)}
    writer.publish(
        batches=tuple(rewrite.batches),
        **reshard(writer, runner, rewrite.to_prepare),
        live=snapshot.live and erase_from_index(workspace, snapshot.live, marks),
        rollback=snapshot.rollback and erase_from_index(workspace, snapshot.rollback, marks),
        flagged=tuple(sorted({*snapshot.flagged, *flagged})),
    )
    if _outlast_readers(writer):
        writer.confirm()
        erase_from_sources(workspace, marks, pending)
        collect_garbage_and_copies(writer, spare_unfinished=False)
        prune_caches(workspace, writer.snapshot)
        done = workspace.takedowns.committed() & {*snapshot.erased, *pending}
        writer.publish(erased=tuple(sorted(done)))
    return Tally(made=len(set(rewrite.batches) - set(snapshot.batches)))


def rename(writer: Writer, runner: Runner, renames: Mapping[str, str]) -> Tally:
    """The index follows when it is next built, as it does an edit."""
    before = writer.snapshot
    rewrite = Rewrite(writer.workspace.batches, before)
    rename_posts(rewrite, renames)
    writer.publish(batches=tuple(rewrite.batches), **reshard(writer, runner, rewrite.to_prepare))
    rename_marks(writer.workspace, renames)
    rename_records(writer.workspace, renames)
    collect_garbage_and_copies(writer)
    return Tally(made=len(set(rewrite.batches) - set(before.batches)))


def _outlast_readers(writer: Writer) -> bool:
    deadline = time.monotonic() + READERS_PATIENCE
    while writer.workspace.snapshots_being_read() - {writer.snapshot.number}:
        if time.monotonic() > deadline:
            progress.note("a reader still uses the old files; the next run or `gc` deletes them")
            return False
        time.sleep(0.5)
    return True
