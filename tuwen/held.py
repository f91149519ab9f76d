"""Images that show personal numbers: list them, look at them, and release them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from corpus.batches import Pack
from corpus.posts import current_rows
from corpus.records import KINDS, Document
from corpus.settings import Settings
from corpus.snapshots import Snapshot
from corpus.takedowns import visible_posts
from corpus.units import find_by_prefix
from corpus.workspace import Workspace


class PersonalImage(Document):
    """In one of the posts that show it."""

    sha256: str
    source: str
    url: str | None
    image_url: str
    numbers: tuple[str, ...]
    """Their kinds."""


class Release(Document):
    images: list[str]
    is_released: bool
    is_indexed: bool
    """Whether the live index has followed."""


def personal_images(
    snapshot: Snapshot, rows: Iterable[dict[str, Any]], among: Collection[str]
) -> list[PersonalImage]:
    """`rows` are those of the visible posts."""
    return [
        PersonalImage(
            sha256=item["sha256"],
            source=row["source"],
            url=row["url"],
            image_url=item["url"],
            numbers=snapshot.screening.found[item["sha256"]],
        )
        for row in rows
        for item in row["media"]
        if item["sha256"] in among
    ]


def save_for_review(workspace: Workspace, prefixes: Sequence[str], folder: Path) -> list[Path]:
    """As PNG files, which open anywhere. By default every held one; of a video, its frames."""
    from corpus.clips import frames_to_read
    from corpus.media import decode

    with workspace.reading() as snapshot:
        shown = set(_shown(workspace, snapshot))
        wanted = _named(shown, prefixes) if prefixes else shown & snapshot.screening.held
        rows = current_rows(workspace.batches, snapshot.batches, "media")
        homes = {(i["kind"], i["sha256"]): row["unit"] for row in rows for i in row["media"]}
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        paths = []
        for key in sorted(wanted):
            kind = next(kind for kind in ("video", *KINDS) if (kind, key) in homes)
            data = Pack(workspace.batches[homes[kind, key]]).read([key])[key]
            pictures = frames_to_read(data) if kind == "video" else [decode(data)]
            for place, picture in enumerate(pictures):
                paths.append(
                    folder / (f"{key}.{place:02}.png" if kind == "video" else f"{key}.png")
                )
                picture.save(paths[-1])
    return paths


def release(
    workspace: Workspace, settings: Settings, prefixes: Sequence[str], undo: bool = False
) -> Release:
    from flows import steps

    with steps.started(workspace.location, settings) as run:
        steps.upkeep(run)
        snapshot = run.writer.snapshot
        before = snapshot.screening.released
        images = _named({*_shown(workspace, snapshot), *before}, prefixes)
        is_indexed = steps.release(run, before - images if undo else before | images)
    return Release(images=sorted(images), is_released=not undo, is_indexed=is_indexed)


def _shown(workspace: Workspace, snapshot: Snapshot) -> Iterator[str]:
    for post in visible_posts(workspace, snapshot):
        yield from (item.sha256 for item in post.media if item.sha256 in snapshot.screening.found)


def _named(images: Collection[str], prefixes: Sequence[str]) -> set[str]:
    return {find_by_prefix(images, text.lower(), "SHA256", "held image") for text in prefixes}
