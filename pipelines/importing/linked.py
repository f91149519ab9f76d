"""Media that rows give as URLs. They are downloaded a little ahead of the post being stored."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from corpus.digests import digest
from corpus.errors import UnreadableError
from corpus.logins import without_credentials
from corpus.machine import scratch_folder
from corpus.marks import Marks
from corpus.records import Media, Post
from corpus.settings import Source
from pipelines.importing import kinds
from pipelines.importing.grouping import UNFETCHED, Group
from pipelines.importing.guard import Guard
from pipelines.importing.stored import StoredMedia

if TYPE_CHECKING:
    from pipelines.importing.downloader import Downloader

POSTS_AHEAD = 128


class _Running(NamedTuple):
    file: Path
    done: Future[None]


class LinkedMedia:
    def __init__(
        self, source: Source, stored: StoredMedia, remembered: dict[str, str], forgotten: Marks
    ) -> None:
        """`remembered` holds the SHA-256s of earlier downloads, and is given the new ones."""
        self.is_online = False
        self.guard = Guard()
        self._source = source
        self._stored = stored
        self._remembered = remembered
        self._forgotten = forgotten
        self._running: dict[str, _Running] = {}
        self._failures: dict[str, str] = {}
        self._files: dict[str, Path] = {}
        self._numbers = count()
        self._stack = ExitStack()

    def ahead_of(self, groups: Iterable[Group]) -> Iterator[Group]:
        """The same groups, with their downloads and those of the next ones under way."""
        window: deque[Group] = deque()
        for group in groups:
            for item in (item for _, row in group for item in row.media):
                if item.sha256 == UNFETCHED and not self._known(item):
                    self._start(item)
            window.append(group)
            while len(window) > (POSTS_AHEAD if self._running else 0):
                yield window.popleft()
        yield from window

    def complete(self, row: Post) -> Post:
        """Waits for its downloads, and raises UnreadableError if one has failed."""
        if all(item.sha256 != UNFETCHED for item in row.media):
            return row
        items = [self._finish(item) if item.sha256 == UNFETCHED else item for item in row.media]
        for item in items:
            if item.sha256 == UNFETCHED:
                raise UnreadableError(f"{item.kind} {item.url}: {self._failures[_key(item)]}")
        return replace(row, media=tuple(items))

    def read(self, item: Media) -> bytes | None:
        file = self._files.get(item.sha256)
        return file.read_bytes() if file else None

    def release(self, post: Post) -> None:
        """Once it is stored."""
        for item in post.media:
            if file := self._files.pop(item.sha256, None):
                file.unlink()

    def close(self) -> None:
        self._stack.close()

    def _known(self, item: Media) -> str | None:
        url, key = without_credentials(item.url), _key(item)
        checksum = self._remembered.get(key) or self._stored.checksum_at(item.kind, url)
        if checksum and (
            checksum in self._stored
            or checksum in self._files
            or checksum in self._forgotten.images
        ):
            return checksum
        # A stand-in does for a dry run, and for what a takedown is about to remove from its post.
        return key if not self.is_online or self._forgotten.names_url(url) else None

    def _start(self, item: Media) -> None:
        from pipelines.importing.downloader import Order

        if (key := _key(item)) not in self._running and key not in self._failures:
            file = self._folder / str(next(self._numbers))
            table = self._source.path if isinstance(self._source.path, str) else None
            order = Order(item.url, file, kinds.max_bytes(item.kind), table)
            self._running[key] = _Running(file, self._downloader.start(order))

    def _finish(self, item: Media) -> Media:
        if running := self._running.pop(key := _key(item), None):
            try:
                running.done.result()
                checksum = kinds.checksum_of(running.file.read_bytes(), item.kind)
            except UnreadableError as error:
                self._failures[key] = str(error)
                running.file.unlink(missing_ok=True)
            else:
                self._remembered[key] = checksum
                if checksum in self._stored or checksum in self._files:
                    running.file.unlink()
                else:
                    self._files[checksum] = running.file
        return Media(self._known(item) or UNFETCHED, without_credentials(item.url), item.kind)

    @cached_property
    def _folder(self) -> Path:
        return self._stack.enter_context(scratch_folder())

    @cached_property
    def _downloader(self) -> "Downloader":
        from pipelines.importing.downloader import downloading  # aiohttp is slow to load

        return self._stack.enter_context(downloading(self._source, self.guard))


def _key(item: Media) -> str:
    return digest(item.kind, without_credentials(item.url))
