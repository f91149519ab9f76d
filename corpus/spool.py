"""Copies of files that never change, so that reading one again and again costs no request.

They lie in one temporary file without a name, of which nothing outlives the process.
"""

import os
import shutil
import tempfile
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

SMALL_FILE = 8 << 20
ASKED_OFTEN = 8


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)  # not before the last reader is done
        self._end = 0
        self._places: dict[str, tuple[int, int]] = {}
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()

    def read(self, path: str, start: int, end: int | None) -> bytes | None:
        if (place := self._places.get(path)) is None:
            return None
        offset, size = place
        wanted = range(size)[start:end]
        return os.pread(self._file.fileno(), len(wanted), offset + wanted.start)

    def note_whole(self, path: str, data: bytes) -> None:
        if len(data) <= SMALL_FILE:
            self._keep(path, len(data), [data])

    def note_part(self, path: str, size: int, whole: Callable[[], Iterable[bytes]]) -> None:
        """A file that is asked for part after part is fetched whole."""
        with self._lock:
            self._asked[path] += 1
            is_due = self._asked[path] == ASKED_OFTEN
        if is_due:
            self._keep(path, size, whole())

    def drop(self, path: str) -> None:
        self._places.pop(path, None)

    def _keep(self, path: str, size: int, pieces: Iterable[bytes]) -> None:
        """It takes no more room than it leaves free. Other files are asked of the store."""
        with self._lock:
            if self._end + 2 * size > shutil.disk_usage(tempfile.gettempdir()).free:
                return
            start = at = self._end
            self._end += size
        with suppress(OSError):  # the disk has filled up
            for piece in pieces:
                at += os.pwrite(self._file.fileno(), piece, at)
            if at == start + size:
                self._places[path] = (start, size)
