"""A folder or an S3 prefix, reduced to read, list, delete, and put a whole file if absent."""

import errno
import os
import shutil
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from pathlib import Path
from typing import NamedTuple, TypeVar

import fsspec

from corpus.errors import InputError, WorkspaceError

AT_ONCE = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


class Stored(NamedTuple):
    path: str
    size: int
    modified: float


class Store:
    def __init__(self, location: str) -> None:
        self.is_local = "://" not in location
        if not (self.is_local or location.startswith("s3://")):
            raise InputError(f'workspace "{location}": give a folder or an s3:// URL')
        self.location = (
            str(Path(location).expanduser().resolve()) if self.is_local else location.rstrip("/")
        )
        # Other processes write here too, so a remembered listing would be wrong.
        self._fs = fsspec.filesystem("file" if self.is_local else "s3", use_listings_cache=False)

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        """A worker gets the location, and makes its own connection."""
        return Store, (self.location,)

    def url(self, path: str) -> str:
        return f"{self.location}/{path}"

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

    def read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        """Raises FileNotFoundError for a file that is not there."""
        with self._reporting("read", path, expected=FileNotFoundError):
            data: bytes = self._fs.cat_file(self.url(path), start=start, end=end)
            return data

    def exists(self, path: str) -> bool:
        with self._reporting("look for", path):
            return bool(self._fs.isfile(self.url(path)))

    def size(self, path: str) -> int:
        with self._reporting("measure", path):
            return int(self._fs.size(self.url(path)))

    def list(self, folder: str = "") -> list[str]:
        """The names directly inside a folder, sorted."""
        with self._reporting("list", folder), suppress(FileNotFoundError):
            paths = self._fs.ls(self.url(folder), detail=False)
            names = (path.rstrip("/").rpartition("/")[2] for path in paths)
            return sorted(name for name in names if not name.startswith("."))
        return []

    def walk(self, folder: str = "") -> Iterator[Stored]:
        """Every file at any depth, with the drafts of killed writers."""
        root = f"{self.location.removeprefix('s3://')}/"
        with self._reporting("list", folder):
            found = self._fs.find(self.url(folder), detail=True)
        for path, facts in found.items():
            modified = facts["mtime"] if self.is_local else facts["LastModified"].timestamp()
            yield Stored(path.removeprefix(root), facts["size"], modified)

    def delete_folder(self, folder: str) -> None:
        if self.is_local:
            with self._reporting("delete", folder), suppress(FileNotFoundError):
                shutil.rmtree(self.url(folder))
        else:
            for file in self.walk(folder):
                self.delete(file.path)

    def delete(self, path: str) -> None:
        with self._reporting("delete", path), suppress(FileNotFoundError):
            self._fs.rm_file(self.url(path))

    def put(self, path: str, data: bytes) -> bool:
        """Publish a whole file or nothing. False if the path was taken: the first writer wins."""
        with self._reporting("write", path), suppress(FileExistsError):
            if self.is_local:
                _link_into_place(Path(self.url(path)), data)
            else:
                self._put_object(path, data)
            return True
        return False

    def _put_object(self, path: str, data: bytes) -> None:
        try:
            self._fs.pipe_file(self.url(path), data, mode="create")
        except OSError as error:
            # Some S3 servers' refusals reach us as EINVAL.
            if error.errno == errno.EINVAL and self.exists(path):
                raise FileExistsError(path) from error
            raise

    @contextmanager
    def _reporting(
        self, action: str, path: str, expected: type[Exception] | tuple[()] = ()
    ) -> Iterator[None]:
        try:
            yield
        except expected:
            raise
        except Exception as error:  # botocore's errors share no base with OSError
            raise WorkspaceError(f"cannot {action} {self.url(path)}: {error}") from error


def _link_into_place(path: Path, data: bytes) -> None:
    """A hard link, unlike a rename, fails when its name is taken."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(f"{error.filename} is not a folder") from error
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)
