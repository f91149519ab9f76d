"""`export shards`: a frozen WebDataset, with checksums and a dataset card."""

import hashlib
import io
import json
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path, PurePath
from typing import Any

from corpus import progress
from corpus.errors import InputError
from corpus.posts import current_rows, read_posts
from corpus.records import CLIPS, Document, Kind, split_of
from corpus.selection import Period
from corpus.settings import Settings
from corpus.shard_writer import add_member
from corpus.shards import BANDS_TAR, TARS, Shard
from corpus.snapshots import Snapshot
from corpus.takedowns import pending_marks
from corpus.units import Unit
from corpus.workspace import Workspace
from tuwen.dataset_card import Contents, dataset_card

SAMPLES_PER_SHARD = 2000
CHECKSUMS, CARD = "SHA256SUMS", "README.md"

Sample = tuple[Kind, str, dict[str, bytes], dict[str, Any]]
"""Its kind, its key, its media and caption by suffix, and its fields."""


class Choice(Period):
    sources: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()


class Exported(Document):
    folder: str
    samples: int
    posts: int
    shards: list[str]
    unprepared_posts: int
    """Those that would be in it, had they been prepared."""


def export_shards(
    workspace: Workspace, settings: Settings, choice: Choice, folder: Path
) -> Exported:
    """The folder appears whole or not at all."""
    folder = folder.expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"--to {folder} is not empty; an export is never overwritten")
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        with workspace.reading() as snapshot:
            wanted = _wanted_stamps(workspace, snapshot, settings, choice)
            draft.mkdir(parents=True)
            contents = _write_tars(_samples(workspace, snapshot, wanted), draft)
        if not contents.samples:
            hint = "; run `tuwen prepare` first" if wanted else ""
            raise InputError(
                f"no prepared post with a clip, or an image that is not held, matches{hint}"
            )
        (draft / CARD).write_text(dataset_card(contents, choice, snapshot), "utf-8")
        (draft / CHECKSUMS).write_text("".join(map(_checksum_line, sorted(draft.iterdir()))))
        draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    if wanted:
        progress.note(f"{len(wanted)} matching post(s) are not prepared yet, and were left out")
    return Exported(
        folder=str(folder),
        samples=contents.samples.total(),
        posts=len(contents.posts),
        shards=sorted(path.name for path in folder.glob("*.tar")),
        unprepared_posts=len(wanted),
    )


def _wanted_stamps(
    workspace: Workspace, snapshot: Snapshot, settings: Settings, choice: Choice
) -> set[str]:
    """By the batches, which know of edits and removals before the shards do."""
    columns = ("source", "published", "split", "stamp", "media")
    rows = list(current_rows(workspace.batches, snapshot.batches, *columns))
    known = {row["source"] for row in rows}
    sources = {name if name in known else settings.source_for(name).name for name in choice.sources}
    if unknown := sources - known:
        raise InputError(f'no post is from the source "{unknown.pop()}"; `tuwen status` lists them')
    held = snapshot.screening.held
    return {
        row["stamp"]
        for row in rows
        if any(item["sha256"] not in held for item in row["media"])
        if choice.holds(row["published"]) and row["source"] in (sources or known)
        if not choice.splits or split_of(row["id"], row["split"]) in choice.splits
    }


def _samples(workspace: Workspace, snapshot: Snapshot, wanted: set[str]) -> Iterator[Sample]:
    """Takes from `wanted` what it finds."""
    marks, held = pending_marks(workspace, snapshot), snapshot.screening.held
    with progress.bar("export: shards", len(snapshot.shards)) as advance:
        for shard in map(workspace.shards.__getitem__, snapshot.shards):
            posts = [post for post in read_posts(shard) if post.stamp in wanted]
            wanted.difference_update(post.stamp for post in posts)
            allowed = {
                (post.id, item.kind, item.sha256)
                for post in posts
                if (shown := marks.censor(post))
                for item in shown.media
                if item.sha256 not in held
            }
            tars: list[Kind] = ["image", *Shard(shard).clip_kinds] if allowed else []
            writing = Shard(shard).writing if allowed and marks.phrases else {}
            for kind, key, members, fields in (s for tar in tars for s in _read_tar(shard, tar)):
                is_allowed = (fields["id"], kind, fields["sha256"]) in allowed
                if is_allowed and not marks.has_phrase_of(writing.get(fields["sha256"])):
                    places = {
                        name: _without_folders(fields[name]) for name in ("source", f"{kind}_url")
                    }
                    yield kind, key, members, fields | places
            advance(1)


def _read_tar(shard: Unit, kind: Kind) -> Iterator[Sample]:
    data, bands = shard.read(TARS[kind]), Shard(shard).bands
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        for key, group in groupby(tar, lambda member: member.name.partition(".")[0]):
            members = {
                member.name.partition(".")[2]: data[
                    member.offset_data : member.offset_data + member.size
                ]
                for member in group
            }
            fields = json.loads(members.pop("json"))
            if kind not in CLIPS and fields["sha256"] in bands:
                _, part = bands[fields["sha256"]]
                members["npz"] = part.read(shard, BANDS_TAR)
            yield kind, key, members, fields


def _without_folders(place: str) -> str:
    """An import's paths tell of its owner's machine, and are of no use on another."""
    return PurePath(place).name if PurePath(place).is_absolute() else place


def _write_tars(samples: Iterator[Sample], folder: Path) -> Contents:
    contents = Contents()
    tars: dict[str, tarfile.TarFile] = {}
    with ExitStack() as stack:
        for kind, key, members, fields in samples:
            split = fields["split"] if kind == "image" else f"{kind}-{fields['split']}"
            number, place = divmod(contents.samples[split], SAMPLES_PER_SHARD)
            if place == 0:
                if split in tars:
                    tars[split].close()
                path = folder / f"{split}-{number:06}.tar"
                tars[split] = stack.enter_context(
                    tarfile.open(path, "w", format=tarfile.USTAR_FORMAT)
                )
            document = json.dumps(fields, ensure_ascii=False).encode()
            for suffix, data in (members | {"json": document}).items():
                add_member(tars[split], f"{key}.{suffix}", data)
            contents.add(split, fields)
    return contents


def _checksum_line(path: Path) -> str:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n"
