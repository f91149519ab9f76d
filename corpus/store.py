"""A folder or an S3 prefix, reduced to read, list, delete, and put a whole file if absent."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from corpus.errors import InputError, WorkspaceError
from corpus.folder import Folder
from corpus.folder import Stored as Stored
from corpus.spool import Spool

if TYPE_CHECKING:
    from corpus.bucket import Bucket

AT_ONCE = 16
PIECE = 4 << 20
S3_URL = re.compile(r"s3://[\w.-]+(/[^?]*)?", re.ASCII)

Item = TypeVar("Item")
Result = TypeVar("Result")


class Store:
    def __init__(self, location: str, for_task: bool = False) -> None:
        """A task is part of a command that has reached the store, and whose units stay put."""
        self.is_local = "://" not in location and not location.startswith("s3:")
        self._files: Folder | Bucket
        if self.is_local:
            self.location = str(Path(location).expanduser().resolve())
            self._files = Folder(self.location)
        elif S3_URL.fullmatch(location):
            from corpus import bucket

            self.location = location.rstrip("/")
            self._files = bucket.Bucket(self.location, is_known=for_task)
        else:  # it is not repeated, since it may hold a secret
            raise InputError(
                "workspace: give a folder or an s3://BUCKET/PREFIX URL, without a login or "
                "parameters; credentials come from the AWS variables or a profile"
            )
        self._spool = Spool() if for_task and not self.is_local else None

    def __reduce__(self) -> tuple[type["Store"], tuple[str, bool]]:
        """A worker gets the location, and makes its own connection."""
        return Store, (self.location, True)

    def url(self, path: str) -> str:
        return f"{self.location}/{path}"

    def age(self, file: Stored) -> float:
        """By the store's clock. Time in which we could not reach the store does not count."""
        return min(self._files.now() - file.modified, self._files.steady_seconds())

    def map(self, ask: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """As `map`, but on S3, where each request is a wait, it works a few items ahead."""
        if self.is_local:
            yield from map(ask, items)
            return
        pool = ThreadPoolExecutor(AT_ONCE)
        ahead: deque[Future[Result]] = deque()
        try:
            for item in items:
                ahead.append(pool.submit(copy_context().run, ask, item))
                if len(ahead) == AT_ONCE:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def read(self, path: str, start: int = 0, end: int | None = None) -> bytes:
        """Raises FileNotFoundError for a file that is not there."""
        with self._reporting("read", path, expected=FileNotFoundError):
            return self._files.read(path, start, end)

    def pieces(self, path: str, size: int) -> Iterator[bytes]:
        """A file that may be too large for memory."""
        starts = range(0, size, PIECE)
        return self.map(lambda start: self.read(path, start, min(start + PIECE, size)), starts)

    @contextmanager
    def spooling(self) -> Iterator[None]:
        """While no other process replaces units, `read_fixed` may keep copies."""
        if self._spool or self.is_local:
            yield
            return
        self._spool = Spool()
        try:
            yield
        finally:
            self._spool = None

    def read_fixed(self, path: str, size: int | None = None, part: range | None = None) -> bytes:
        """As `read`, of a path that is never used for other contents."""
        start, end = (part.start, part.stop) if part else (0, None)
        if not (spool := self._spool):
            return self.read(path, start, end)
        if (data := spool.read(path, start, end)) is None:
            data = self.read(path, start, end)
            if size is None or len(data) == size:
                spool.note_whole(path, data)
            else:
                spool.note_part(path, size, lambda: self.pieces(path, size))
        return data

    def drop_copy(self, path: str) -> None:
        if spool := self._spool:
            spool.drop(path)

    def exists(self, path: str) -> bool:
        return self.size(path) is not None

    def size(self, path: str) -> int | None:
        with self._reporting("look for", path):
            return self._files.size(path)

    def list(self, folder: str = "") -> list[str]:
        """The names directly inside a folder, sorted."""
        with self._reporting("list", folder):
            return sorted(name for name in self._files.list(folder) if name[:1] not in ("", "."))

    def walk(self, folder: str = "") -> Iterator[Stored]:
        """Every file at any depth, with the drafts of killed writers."""
        with self._reporting("list", folder):
            return iter(sorted(self._files.walk(folder)))

    def delete_folder(self, *folders: str) -> None:
        if isinstance(self._files, Folder):
            for folder in folders:
                with self._reporting("delete", folder):
                    self._files.delete_folder(folder)
        else:
            self.delete(*(file.path for files in self.map(self.walk, folders) for file in files))

    def delete(self, *paths: str) -> None:
        for path in paths:
            self.drop_copy(path)
            if isinstance(self._files, Folder):
                with self._reporting("delete", path):
                    self._files.delete(path)
        if paths and not isinstance(self._files, Folder):
            with self._reporting("delete", paths[0]):
                self._files.delete(paths)

    def put(self, path: str, data: bytes) -> bool:
        """Publish a whole file or nothing. False if the path was taken: the first writer wins."""
        with self._reporting("write", path):
            return self._files.put(path, data)

    @contextmanager
    def _reporting(
        self, action: str, path: str, expected: type[Exception] | tuple[()] = ()
    ) -> Iterator[None]:
        try:
            yield
        except expected:
            raise
        except OSError as error:
            raise WorkspaceError(f"cannot {action} {self.url(path)}: {error}") from error
