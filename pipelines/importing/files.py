"""The checksums of a source's media, so that no untouched file or stored URL is read again."""

import json
import time
from pathlib import Path

from corpus.digests import sha256
from corpus.errors import UnreadableError
from corpus.records import Kind, Media
from corpus.units import Series, Unit
from pipelines.importing import kinds

CHECKSUMS = "checksums.json"
DOWNLOADS = "downloads.json"
# Within this, a second change could leave a file's times as they are.
TIME_GRAIN_NS = 2 * 10**9


def _read(unit: Unit | None, name: str) -> dict[str, str]:
    return json.loads(unit.read(name)) if unit and name in unit.manifest.files else {}


def _state(path: Path, kind: Kind) -> tuple[str, bool]:
    """A name that changes when the file does, and whether it is old enough for that to hold."""
    try:
        stat = path.stat()
    except OSError as error:
        raise UnreadableError(error.strerror) from None
    state = b"%b %d %d %d" % (bytes(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return sha256(kind.encode() + state)[:32], time.time_ns() - stat.st_ctime_ns > TIME_GRAIN_NS


class FileChecksums:
    def __init__(self, series: Series) -> None:
        self._series = series
        unit = series.newest()
        self._inherited = self._saved = _read(unit, CHECKSUMS)
        self._seen: dict[str, str] = {}
        self.downloads = _read(unit, DOWNLOADS)
        """By a hash of the URL. A post keeps only one of the URLs that give the same bytes."""
        self._saved_downloads = dict(self.downloads)

    def of_file(self, path: Path, kind: Kind) -> str:
        """Raises UnreadableError for a file that is not of that kind."""
        key, is_settled = _state(path, kind)
        if (checksum := self._inherited.get(key)) is None:
            checksum = kinds.checksum_of(kinds.read_file(path, kind), kind)
        if is_settled:
            self._seen[key] = checksum
        return checksum

    def vouches_for(self, item: Media) -> bool:
        """Whether this import has hashed its file, and nothing has touched that since."""
        key, _ = _state(Path(item.url), item.kind)
        return key not in self._inherited and self._seen.get(key) == item.sha256

    def save(self) -> None:
        """Once every row has been read."""
        if (self._seen, self.downloads) != (self._saved, self._saved_downloads):
            files = {CHECKSUMS: self._seen} | (
                {DOWNLOADS: self.downloads} if self.downloads else {}
            )
            self._series.append({name: json.dumps(table).encode() for name, table in files.items()})
        self._saved, self._saved_downloads = self._seen, dict(self.downloads)
