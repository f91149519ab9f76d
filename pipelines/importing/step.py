"""The `import` step."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from corpus import media, progress
from corpus.batches import BatchWriter, current_versions
from corpus.digests import sha256
from corpus.errors import InputError, UnreadableError
from corpus.marks import Marks
from corpus.records import Post, SetAside, storable
from corpus.reports import Intake, SourceReport, add_batch, add_report
from corpus.settings import Source
from corpus.takedowns import read_marks
from corpus.workspace import FILES, Workspace, Writer
from pipelines.importing.embedded import EmbeddedImages
from pipelines.importing.files import FileChecksums
from pipelines.importing.formats import read_rows
from pipelines.importing.grouping import merge_rows
from pipelines.importing.rows import Row, RowReader


def import_sources(writer: Writer, sources: Sequence[Source]) -> Intake:
    workspace, before = writer.workspace, set(writer.snapshot.batches)
    known = current_versions(workspace.batches, writer.snapshot.batches)
    reports = []
    for source in sources:
        batches = BatchWriter(workspace.batches, known, partial(add_batch, writer))
        reports.append(Import(workspace, source, batches).run())
        batches.flush()
        add_report(workspace, reports[-1], is_site=False)
    return Intake.of(reports, before, writer)


class Import:
    def __init__(self, workspace: Workspace, source: Source, batches: BatchWriter) -> None:
        assert source.path
        if isinstance(source.path, str):
            raise InputError(f"download {source.name} and give its path")
        self._source, self._path = source, source.path
        self._batches = batches
        self._files = FileChecksums(workspace.series(FILES, source.name))
        self._embedded = EmbeddedImages()
        self._forgotten = read_marks(workspace)
        self._set_aside: list[SetAside] = []
        self._present: set[str] = set()
        self._withheld = 0

    def run(self) -> SourceReport:
        name, changed = self._source.name, 0
        self._embedded.keeps_bytes = True  # `news` alone has no use for them
        try:
            for post in self.news():
                self._files.save()
                stored = tuple(replace(item, url=storable(item.url)) for item in post.media)
                self._batches.add(replace(post, media=stored), self._read_media(post))
                changed += 1
        except (InputError, OSError) as error:
            return SourceReport(name=name, changed=changed, error=str(error), is_input_error=True)
        finally:
            self._embedded.close()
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
        """The posts that are not stored as they now are. This writes nothing."""
        for whole in merge_rows(self._read_rows()):
            if (post := self._forgotten.censor(whole)) is None:
                self._withheld += 1
                continue
            self._present.add(post.id)
            if self._have_files_moved(post):
                del self._batches.known[post.id]  # so that it is stored with the new paths
            if self._batches.is_news(post):
                yield post
        if not (self._present or self._withheld):
            cause = self._set_aside[0].reason if self._set_aside else "no image or text was found"
            raise InputError(f"nothing could be imported: {cause}")

    def _replaced(self) -> list[str]:
        """A post without a URL is named by its content, so an edited caption makes a new post.

        The old one is recognised by its images.
        """
        known = self._batches.known
        shown = {known[key].media for key in self._present if known[key].media_url}
        return [
            key
            for key, old in known.items()
            if old.source == self._source.name and not old.url
            if key not in self._present and old.media in shown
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

    def _read_rows(self) -> Iterator[Post]:
        reader = RowReader(self._source.name, self._files, self._embedded)
        with progress.bar(f"import {self._path.name}: rows") as advance:
            for row in read_rows(self._path, self._source):
                try:
                    post = reader.post(row)
                except UnreadableError as error:
                    reason = f"{row.where}: {error}"
                    if not self._forgotten.has_phrase_of(reason):
                        self._set_aside.append(SetAside(source=self._source.name, reason=reason))
                else:
                    if row.embedded and self._forgotten:
                        self._forget_copies(row, post)
                    yield post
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
        files = {}
        for item in post.media:
            data = self._embedded.read(item.sha256)
            files[item.sha256] = media.read_file(Path(item.url)) if data is None else data
            if sha256(files[item.sha256]) != item.sha256:
                raise InputError(f"{item.url} changed during the import; run it again")
        return files
