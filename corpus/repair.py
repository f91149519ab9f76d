"""What a snapshot becomes without its damaged batches and models."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from corpus import progress
from corpus.batches import OFFSETS, OFFSETS_SCHEMA, PACK, Pack
from corpus.digests import sha256
from corpus.errors import DamagedError, WorkspaceError
from corpus.posts import POSTS, SCHEMA, TOMBSTONES, read_posts, read_tombstones
from corpus.rewriting import write_batches
from corpus.snapshots import Snapshot
from corpus.store import Store
from corpus.units import File, Manifest, Unit
from corpus.verification import find_damage
from corpus.workspace import Workspace


def still_damaged(workspace: Workspace, noted: Collection[str]) -> set[str]:
    """A unit may have been restored from a backup since."""
    errors = list(filter(None, (find_damage(workspace.store, unit) for unit in noted)))
    for error in errors:
        if error.unit.startswith("takedowns/") and workspace.store.exists(f"{error.unit}.json"):
            raise WorkspaceError(
                f"{error.fault}, and a takedown cannot be remade: restore it from a backup, or "
                f"delete {workspace.store.url(error.unit)}.json and give its `tuwen forget` again"
            )
    return {error.unit for error in errors}


def salvage_batches(
    workspace: Workspace, snapshot: Snapshot, damaged: Collection[str]
) -> dict[str, list[str]]:
    """For each batch, those that stand for it: itself, or what could be saved of it."""
    return {
        name: _salvage(workspace, snapshot, name) if f"batches/{name}" in damaged else [name]
        for name in snapshot.batches
    }


def without_models(snapshot: Snapshot, damaged: Collection[str]) -> dict[str, Any]:
    """Changes to the snapshot. The rollback target steps in for a lost live model."""
    lost = {unit.removeprefix("models/") for unit in damaged if unit.startswith("models/")}
    sound = [pair for pair in snapshot.searchable if pair.model not in lost]
    live, rollback = (*sound, None, None)[:2]
    must_train = not lost.isdisjoint({snapshot.accepted, snapshot.trained})
    return {
        "live": live,
        "rollback": rollback,
        "accepted": live and live.model if snapshot.accepted in lost else snapshot.accepted,
        "trained": None if must_train else snapshot.trained,
        "lost": tuple(sorted({*snapshot.lost, *lost})),
    }


def _salvage(workspace: Workspace, snapshot: Snapshot, name: str) -> list[str]:
    """A batch is not made from other units, but its shard has a copy of its tables."""
    batch = _from_files(workspace.store, f"batches/{name}")
    copies = [batch]
    if snapshot.recipe and not {POSTS, TOMBSTONES} <= batch.manifest.files.keys():
        copies.append(_from_files(workspace.store, f"shards/{snapshot.shard_of(name)}"))
    posts = next((read_posts(unit) for unit in copies if POSTS in unit.manifest.files), [])
    tombstones = next((read_tombstones(u) for u in copies if TOMBSTONES in u.manifest.files), [])
    media = dict(_sound_media(batch)) if {PACK, OFFSETS} <= batch.manifest.files.keys() else {}
    saved = [
        (replace(post, media=kept), media)
        for post in posts
        for kept in [tuple(item for item in post.media if item.sha256 in media)]
        if post.url or kept == post.media  # without a URL, it would become another post
    ]
    names = write_batches(workspace.batches, saved, tombstones)
    if names == [name]:  # all of it was saved, so it is mended where it stands
        _delete_damaged_files(workspace, name)
        return write_batches(workspace.batches, saved, tombstones)
    whole = len({post for post, _ in saved}.intersection(posts))
    progress.note(
        f"batch {name} was damaged, and {whole} of its posts were saved whole; "
        "the next crawl or import of their sources brings back the rest"
    )
    return names


def _from_files(store: Store, folder: str) -> Unit:
    """A batch or a shard with its pack and its sound tables, whatever became of its manifest."""
    roles = {tuple(SCHEMA.names): POSTS, ("id",): TOMBSTONES, tuple(OFFSETS_SCHEMA.names): OFFSETS}
    files = {}
    for stored in store.walk(folder):
        path = PurePosixPath(stored.path)
        file = File(sha256=path.stem, size=stored.size)
        if path.suffix == ".pack":
            files[PACK] = file
        elif path.suffix == ".parquet" and sha256(data := store.read(stored.path)) == path.stem:
            columns = tuple(pq.read_schema(pa.BufferReader(data)).names)
            files[roles.get(columns, path.name)] = file
    return Unit(
        store, folder, Manifest(files=files, counts={"tombstones": 1}, set_aside=(), details={})
    )


def _sound_media(batch: Unit) -> Iterator[tuple[str, bytes]]:
    pack = Pack(batch)
    for checksum in pack.places:
        with suppress(DamagedError):
            yield from pack.read([checksum]).items()


def _delete_damaged_files(workspace: Workspace, batch: str) -> None:
    try:
        paths = list(workspace.batches[batch].faults())
    except DamagedError:
        paths = [f"batches/{batch}.json"]
    for path in paths:
        workspace.store.delete(path)
