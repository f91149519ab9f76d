"""A workspace's files in a folder."""

import errno
import math
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Stored(NamedTuple):
    path: str
    size: int
    modified: float


class Folder:
    def __init__(self, location: str) -> None:
        self._root = Path(location)

    def now(self) -> float:
        return time.time()

    def steady_seconds(self) -> float:
        return math.inf

    def read(self, path: str, start: int, end: int | None) -> bytes:
        try:
            with (self._root / path).open("rb") as file:
                file.seek(start)
                return file.read(None if end is None else end - start)
        except NotADirectoryError:
            raise FileNotFoundError(path) from None

    def size(self, path: str) -> int | None:
        file = self._root / path
        return file.stat().st_size if file.is_file() else None

    def list(self, folder: str) -> list[str]:
        try:
            return os.listdir(self._root / folder)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def walk(self, folder: str) -> Iterator[Stored]:
        for parent, _, names in os.walk(self._root / folder):
            for file in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):  # deleted meanwhile
                    facts = file.stat()
                    yield Stored(str(file.relative_to(self._root)), facts.st_size, facts.st_mtime)

    def delete(self, path: str) -> None:
        (self._root / path).unlink(missing_ok=True)

    def delete_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._root / folder)

    def put(self, path: str, data: bytes) -> bool:
        """A hard link, unlike a rename, fails when its name is taken."""
        file = self._root / path
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
        except FileExistsError as error:
            raise NotADirectoryError(f"{error.filename} is not a folder") from error
        draft = file.with_name(f".{uuid.uuid4().hex}.draft")
        try:
            with draft.open("xb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            return _link(draft, file)
        finally:
            draft.unlink(missing_ok=True)


def _link(draft: Path, file: Path) -> bool:
    try:
        os.link(draft, file)
    except FileExistsError:
        return draft.stat().st_nlink > 1  # NFS repeats a request whose answer was lost
    except OSError as error:
        if error.errno in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise OSError(
                "its file system has no hard links, as exFAT and many network shares have none; "
                "keep the workspace on another, or on S3"
            ) from None
        raise
    return True
