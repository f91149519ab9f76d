"""The checksums of a source's images, remembered, so that an untouched file is not read again."""

import json
import time
from pathlib import Path

from corpus import media
from corpus.digests import sha256
from corpus.errors import UnreadableError
from corpus.units import Series

CHECKSUMS = "checksums.json"
# Within this, a second change could leave a file's times as they are.
TIME_GRAIN_NS = 2 * 10**9


class FileChecksums:
    def __init__(self, series: Series) -> None:
        self._series = series
        unit = series.newest()
        self._saved: dict[str, str] = json.loads(unit.read(CHECKSUMS)) if unit else {}
        self._seen: dict[str, str] = {}

    def of_image(self, path: Path) -> str:
        """Raises UnreadableError for a file that is not one."""
        try:
            stat = path.stat()
        except OSError as error:
            raise UnreadableError(error.strerror) from None
        state = b"%b %d %d %d" % (bytes(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        key = sha256(state)[:32]
        if (checksum := self._saved.get(key)) is None:
            data = media.read_file(path)
            media.measure(data)
            checksum = sha256(data)
        if time.time_ns() - stat.st_ctime_ns > TIME_GRAIN_NS:
            self._seen[key] = checksum
        return checksum

    def save(self) -> None:
        """Once every row has been read."""
        if self._seen is not self._saved and self._seen != self._saved:
            self._series.append({CHECKSUMS: json.dumps(self._seen).encode()})
        self._saved = self._seen
