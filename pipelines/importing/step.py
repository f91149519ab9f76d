"""The `import` step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from corpus import media, progress
from corpus.batches import BatchWriter, current_versions, version_of
from corpus.digests import sha256
from corpus.errors import InputError, UnreadableError
from corpus.records import Post, SetAside, storable
from corpus.reports import Intake, SourceReport
from corpus.settings import Source
from corpus.workspace import Writer
from pipelines.importing import tables
from pipelines.importing.grouping import merge_rows
from pipelines.importing.rows import RowReader, images_in
from pipelines.importing.tables import Row


def import_sources(writer: Writer, sources: Sequence[Source]) -> Intake:
    intake = Intake(writer)
    batches = writer.workspace.batches
    known = current_versions(batches, writer.snapshot.batches)
    for source in sources:
        batch_writer = BatchWriter(batches, known, intake.add_batch)
        try:
            report = _Import(source, batch_writer).run()
        except (InputError, OSError) as error:
            report = SourceReport(name=source.name, error=str(error), is_input_error=True)
        batch_writer.flush()
        intake.add_report(report)
    return intake


class _Import:
    def __init__(self, source: Source, writer: BatchWriter) -> None:
        assert source.path
        self._source, self._path = source, source.path
        self._writer = writer
        self._set_aside: list[SetAside] = []

    def run(self) -> SourceReport:
        name = self._source.name
        # A post without a URL is named by its content, so an edited caption makes a new post.
        # The old one is recognised by its images.
        earlier: dict[str, set[str]] = defaultdict(set)
        for post_id, version in self._writer.known.items():
            if version.source == name and not version.url:
                earlier[version.media].add(post_id)
        present: set[str] = set()
        replaced: set[str] = set()
        for post in merge_rows(self._read_rows()):
            self._add(post)
            present.add(post.id)
            if post.media:
                replaced |= earlier.get(version_of(post).media, set())
        for post_id in replaced - present:
            self._writer.remove(post_id)
        if not present:
            cause = self._set_aside[0].reason if self._set_aside else "no image or text was found"
            raise InputError(f"nothing could be imported: {cause}")
        return SourceReport(name=name, posts=len(present), set_aside=tuple(self._set_aside))

    def _add(self, post: Post) -> None:
        named = tuple(replace(item, url=storable(item.url)) for item in post.media)
        old = self._writer.known.get(post.id)
        was_at = Path(old.media_url) if old and old.media_url else None
        if (
            named
            and was_at
            and was_at.is_absolute()
            and str(was_at) != named[0].url
            and not was_at.exists()
        ):
            del self._writer.known[post.id]  # its files have moved, so it is stored with new paths
        if self._writer.is_news(post):
            self._writer.add(replace(post, media=named), _read_media(post))

    def _read_rows(self) -> Iterator[Post]:
        reader = RowReader(
            self._source.name, self._path if self._path.is_dir() else self._path.parent
        )
        with progress.bar(f"import {self._path.name}: rows") as advance:
            for where, row in self._rows():
                try:
                    yield reader.post(row)
                except UnreadableError as error:
                    self._set_aside.append(
                        SetAside(source=self._source.name, reason=f"{where}: {error}")
                    )
                advance(1)

    def _rows(self) -> Iterator[tuple[str, Row]]:
        path = self._path
        if not path.exists():
            raise InputError(
                f"{path} does not exist (a site's URL starts with http:// or https://)"
            )
        if path.is_dir():
            if table := next(
                (p for p in sorted(path.iterdir()) if p.suffix in tables.SUFFIXES), None
            ):
                progress.note(f"{path.name}: importing bare images; for captions, import {table}")
            for image in images_in(path):
                yield str(path), {"image": [str(image.relative_to(path))]}
        elif path.suffix.lower() in media.SUFFIXES:
            yield str(path.parent), {"image": [path.name]}
        elif path.suffix.lower() in tables.SUFFIXES:
            for number, row in tables.read_table(path, self._source.encoding):
                yield f"{path} row {number}", row
        else:
            kinds = ", ".join(tables.SUFFIXES)
            raise InputError(f"{path.name} cannot be imported: give a table ({kinds}) or images")


def _read_media(post: Post) -> dict[str, bytes]:
    files = {item.sha256: media.read_file(Path(item.url)) for item in post.media}
    for item in post.media:
        if sha256(files[item.sha256]) != item.sha256:
            raise InputError(f"{item.url} changed during the import; run it again")
    return files
