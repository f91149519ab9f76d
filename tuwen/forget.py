"""`forget`: hide at once, and then erase."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from corpus import progress
from corpus.errors import BusyError, InputError
from corpus.marks import Marks, fold
from corpus.personal_numbers import find_numbers
from corpus.posts import current_rows
from corpus.records import Document
from corpus.renames import find_renames
from corpus.reports import read_standings
from corpus.settings import Settings
from corpus.snapshots import Snapshot
from corpus.takedowns import (
    Matches,
    find_matches,
    order_takedown,
    pending_takedowns,
    pin_matches,
    read_marks,
)
from corpus.workspace import Workspace
from flows import steps
from modeling.model_unit import was_fitted_on

MIN_PHRASE = 2


class ForgottenPost(Document):
    id: str
    source: str
    url: str | None
    title: str


class ForgottenImage(Document):
    sha256: str
    url: str


class Forgetting(Document):
    takedown: str | None
    """None in a dry run."""
    is_erased: bool
    posts: list[ForgottenPost]
    images: list[ForgottenImage]
    """Those that go from every post; the others go with the last post that shows them."""
    flagged_models: list[str]


def marks_for(
    settings: Settings,
    urls: Sequence[str],
    images: Sequence[str],
    authors: Sequence[str],
    sources: Sequence[str],
    phrases: Sequence[str],
) -> Marks:
    given = [*urls, *images, *authors, *sources, *phrases]
    if not given or not all(value.strip() for value in given):
        raise InputError("say what to forget: --url, --author, --source, --image or --phrase")
    if short := next((phrase for phrase in phrases if len(fold(phrase)) < MIN_PHRASE), None):
        raise InputError(f'--phrase "{short}" would match nearly everything')
    if settings.privacy.mask and any(map(find_numbers, [*authors, *phrases])):
        progress.note(
            "personal numbers are stored masked and cannot be matched; give a name or URL"
        )
    return Marks.naming(
        urls=(spelling for url in urls for spelling in _spellings(url.strip())),
        images=map(_checksum, images),
        authors=authors,
        sources=(name for given in sources for name in (given, settings.source_for(given).name)),
        phrases=phrases,
    )


def check_sources(workspace: Workspace, settings: Settings, sources: Sequence[str]) -> None:
    """A mistyped name must not pass for a takedown."""
    known = {source.name for source in settings.sources}
    known.update(standing.report.name for standing in read_standings(workspace))
    rows = current_rows(workspace.batches, workspace.snapshot().batches, "source")
    known.update(row["source"] for row in rows)
    for given in sources:
        names = {given} if given in known else {given, settings.source_for(given).name}
        if known.isdisjoint(names) and not any(map(read_marks(workspace).names_source, names)):
            raise InputError(f'there is no source "{given}"; `tuwen status` lists them')


def with_other_names(workspace: Workspace, settings: Settings, marks: Marks) -> Marks:
    """A source stays out under any later name, and its posts may still have an earlier one."""
    configured = {source.name: source.identity for source in settings.sources}
    names = []
    for old, new in find_renames(workspace, settings.sources).items():
        if old in configured and (marks.names_source(old) or marks.names_source(new)):
            raise InputError(
                f'the posts under "{old}" are of the source that is now "{new}"; '
                "`tuwen run` moves them, so give that first"
            )
        if marks.names_source(new):
            names.append(old)
    seen = {one.report.name: one.identity for one in read_standings(workspace) if one.identity}
    # Another source may take other posts from the same place.
    spared = {seen[name] for name in seen.keys() & configured if not marks.names_source(name)}
    known = (*seen.items(), *configured.items())
    identities = {identity for name, identity in known if marks.names_source(name)}
    return marks | Marks.naming(sources=[*names, *(identities - spared)])


def preview(workspace: Workspace, marks: Marks) -> Forgetting:
    with workspace.reading() as snapshot:
        matches = find_matches(workspace, snapshot, marks)
        return _describe(workspace, snapshot, matches, None)


def forget(workspace: Workspace, settings: Settings, marks: Marks, note: str | None) -> Forgetting:
    with workspace.reading() as snapshot:
        takedown = order_takedown(workspace, marks, note)
        found = _describe(workspace, snapshot, pin_matches(workspace, snapshot, takedown), takedown)
    try:
        with steps.started(workspace.location, settings) as run:
            steps.upkeep(run)
    except BusyError:
        progress.note("another writer is at work; a run erases this before it ends")
    is_erased = not pending_takedowns(workspace, workspace.snapshot())
    return found.model_copy(update={"is_erased": is_erased})


def _describe(
    workspace: Workspace, snapshot: Snapshot, matches: Matches, takedown: str | None
) -> Forgetting:
    keys = {*(post.id for post in matches.posts), *matches.images}
    return Forgetting(
        takedown=takedown,
        is_erased=False,
        posts=[
            ForgottenPost(id=post.id, source=post.source, url=post.url, title=post.title)
            for post in matches.posts
        ],
        images=[ForgottenImage(sha256=key, url=url) for key, url in matches.images.items()],
        flagged_models=sorted(
            name for name in snapshot.models if was_fitted_on(workspace.models[name], keys)
        ),
    )


def _spellings(url: str) -> Iterator[str]:
    """As it was typed, as a crawl would have stored it, and as an imported file's path."""
    from crawler.urls import resolve

    yield url
    if "://" not in url:
        yield str(Path(url).expanduser().absolute())
    if canonical := resolve(url if "://" in url else f"http://{url}"):
        bare = canonical.partition("://")[2].removeprefix("www.")
        for address in (bare, bare.rstrip("/"), bare.rstrip("/") + "/"):
            yield from (address, f"www.{address}")


def _checksum(image: str) -> str:
    if re.fullmatch(r"[0-9a-fA-F]{64}", image):
        return image.lower()
    try:
        with Path(image).expanduser().open("rb") as file:  # a video may be of any size
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(
            f"--image {image}: {error.strerror}; give a file or a SHA-256, or an address with --url"
        ) from None
