"""The `import` step."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from corpus import privacy, progress
from corpus.batches import BatchWriter, versions_on_disk
from corpus.digests import sha256
from corpus.disk_dict import DiskDict
from corpus.errors import InputError, UnreadableError
from corpus.logins import hide_credentials_in
from corpus.machine import scratch_folder
from corpus.marks import Marks
from corpus.records import Media, Post, SetAside, storable
from corpus.reports import Intake, SourceReport, add_report, adding_batches
from corpus.settings import Source
from corpus.takedowns import read_marks
from corpus.workspace import FILES, Workspace, Writer
from pipelines.importing import kinds, limits
from pipelines.importing.embedded import EmbeddedMedia
from pipelines.importing.files import FileChecksums
from pipelines.importing.formats import read_rows
from pipelines.importing.grouping import Group, group_rows, merge
from pipelines.importing.linked import LinkedMedia
from pipelines.importing.rows import Row, RowReader
from pipelines.importing.stored import StoredMedia

MAX_REASON = 2000


def import_sources(writer: Writer, sources: Sequence[Source], mask: bool = True) -> Intake:
    workspace, before = writer.workspace, set(writer.snapshot.batches)
    known = versions_on_disk(workspace.batches, writer.snapshot.batches)
    reports = []
    for source in sources:
        with adding_batches(writer) as add_batch:
            batches = BatchWriter(workspace.batches, known, add_batch)
            with batches.committing_apart():
                reports.append(Import(workspace, source, batches, mask).run())
                batches.flush()
        add_report(workspace, source, reports[-1])
    return Intake.of(reports, before, writer)


class Import:
    def __init__(
        self, workspace: Workspace, source: Source, batches: BatchWriter, mask: bool = True
    ) -> None:
        assert source.path
        self._source, self._path = source, source.path
        self._batches = batches
        self._mask = mask
        self._files = FileChecksums(workspace.series(FILES, source.name))
        self._forgotten = read_marks(workspace)
        self._stored = StoredMedia(workspace.batches, batches, source.name)
        self._embedded = EmbeddedMedia(self._stored)
        self._linked = LinkedMedia(source, self._stored, self._files.downloads, self._forgotten)
        self._set_aside: list[SetAside] = []
        self._present = DiskDict(bool)
        """By the ids of the posts that the source has."""
        self._withheld = 0

    def run(self) -> SourceReport:
        name, changed = self._source.name, 0
        self._embedded.keeps_bytes = self._linked.is_online = True  # not for `news` alone
        try:
            with ExitStack() as stack:
                stack.enter_context(closing(self._embedded))
                stack.enter_context(closing(self._linked))
                for number, (post, group) in enumerate(self._changes(self._rows(stack))):
                    if number == 0:
                        self._files.save()
                    changed += self._store(post, group)
            self._check_yield()
        except (InputError, OSError) as error:
            said = self._masked(hide_credentials_in(str(error)))
            return SourceReport(name=name, changed=changed, error=said, is_input_error=True)
        self._files.save()
        for post_id in self._replaced():
            self._batches.remove(post_id)
        return SourceReport(
            name=name,
            posts=len(self._present),
            changed=changed,
            listed=len(self._present) + self._withheld,
            set_aside=tuple(self._set_aside),
        )

    def news(self) -> Iterator[Post]:
        """The posts not stored as they now are. Of a local file; this writes nothing."""
        if isinstance(self._path, Path):
            yield from (post for post, _ in self._changes(read_rows(self._path, self._source)))
            self._check_yield()

    def _rows(self, stack: ExitStack) -> Iterator[Row]:
        if isinstance(self._path, Path):
            return read_rows(self._path, self._source)
        from pipelines.importing import fetched  # aiohttp is slow to load

        folder = stack.enter_context(scratch_folder())
        return fetched.read(self._path, self._source, self._linked.guard, folder)

    def _changes(self, rows: Iterator[Row]) -> Iterator[tuple[Post, Group]]:
        with progress.bar(f"import {Path(self._source.name).name}: rows and posts") as advance:
            for group in self._linked.ahead_of(group_rows(self._read(rows, advance))):
                advance(1)
                if not (group := list(self._usable(group))):
                    continue
                whole = merge([row for _, row in group])
                post = self._forgotten.censor(privacy.mask_post(whole) if self._mask else whole)
                if post is None:
                    self._withheld += 1
                    continue
                self._present[post.id] = True
                if self._have_files_moved(post):
                    del self._batches.known[post.id]  # so that it is stored with the new paths
                if self._batches.is_news(post):
                    yield post, group

    def _usable(self, group: Group) -> Iterator[tuple[str, Post]]:
        split = None
        for where, listed in group:
            try:
                row = self._linked.complete(listed)
                if row.split not in (None, split := split or row.split):
                    raise UnreadableError(
                        f"its split is {row.split}, but an earlier row with its url is {split}"
                    )
            except UnreadableError as error:
                self._put_aside(where, error)
            else:
                yield where, row

    def _store(self, post: Post, group: Group) -> bool:
        try:
            files = self._read_media(post)
        except UnreadableError as error:
            self._present.pop(post.id, None)
            for where, _ in group:
                self._put_aside(where, error)
            return False
        stored = tuple(replace(item, url=storable(item.url)) for item in post.media)
        self._batches.add(replace(post, media=stored), files)
        self._stored.add(post)
        self._linked.release(post)
        return True

    def _put_aside(self, where: str, error: UnreadableError) -> None:
        reason = hide_credentials_in(f"{where}: {error}")
        if not self._forgotten.has_phrase_of(reason):
            if len(reason) > MAX_REASON:  # the cause comes after the cell
                reason = f"{reason[: MAX_REASON // 2]}…{reason[-MAX_REASON // 2 :]}"
            self._set_aside.append(SetAside(source=self._source.name, reason=self._masked(reason)))

    def _masked(self, message: str) -> str:
        return privacy.mask(message) if self._mask else message

    def _check_yield(self) -> None:
        if not (self._present or self._withheld):
            cause = self._set_aside[0].reason if self._set_aside else "no image or text was found"
            raise InputError(f"nothing could be imported: {cause}")

    def _replaced(self) -> list[str]:
        """A post without a URL is named by its content, so an edited caption makes a new post.

        The old one is recognised by its images.
        """
        known = self._batches.known
        present = map(known.__getitem__, self._present)
        shown = np.fromiter((post.media for post in present if post.media_url), np.int64)
        shown.sort()
        return [
            key
            for key, old in known.items()
            if old.source == self._source.name and not old.url and key not in self._present
            if old.media in shown[shown.searchsorted(old.media) :][:1]
        ]

    def _have_files_moved(self, post: Post) -> bool:
        old = self._batches.known.get(post.id)
        if not (post.media and old and old.media_url) or old.media_url == storable(
            post.media[0].url
        ):
            return False
        was_at = Path(old.media_url)
        # An embedded image's place goes on from the path of the file that holds it.
        return was_at.is_absolute() and not any(map(os.path.isfile, (was_at, *was_at.parents)))

    def _read(self, rows: Iterator[Row], advance: progress.Advance) -> Iterator[tuple[str, Post]]:
        reader = RowReader(self._source.name, self._files, self._embedded)
        for row in rows:
            try:
                post = reader.post(row)
            except UnreadableError as error:
                self._put_aside(row.where, error)
            else:
                if row.embedded and self._forgotten:
                    self._forget_copies(row, post)
                yield row.where, post
            advance(1)

    def _forget_copies(self, row: Row, post: Post) -> None:
        """Shards hold resized copies, whose checksums and ids no takedown has met."""
        marks = self._forgotten
        copies = zip(row.embedded, post.media[-len(row.embedded) :], strict=True)
        images = frozenset(item.sha256 for copy, item in copies if copy.original in marks.images)
        posts = frozenset([post.id] if row.former_id in marks.posts else [])
        if images or posts:
            self._forgotten |= Marks(images=images, posts=posts)

    def _read_media(self, post: Post) -> dict[str, bytes]:
        files, size = {}, 0
        for item in post.media:
            data = files[item.sha256] = self._linked.read(item) or self._read_again(item)
            if (size := size + len(data)) > limits.MAX_POST:
                raise UnreadableError(f"the media of its post are {limits.over(limits.MAX_POST)}")
        return files

    def _read_again(self, item: Media) -> bytes:
        if data := self._embedded.read(item):
            return _unchanged(data, item)
        if not os.path.isfile(item.url) and item.sha256 in self._stored:  # noqa: PTH113
            return self._stored.read(item.sha256)
        data = kinds.read_file(Path(item.url), item.kind)
        return data if self._files.vouches_for(item) else _unchanged(data, item)


def _unchanged(data: bytes, item: Media) -> bytes:
    if sha256(data) != item.sha256:
        raise InputError(f"{item.url} changed during the import; run it again")
    return data
