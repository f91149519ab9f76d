"""The file or the URL that a table's path stands for."""

import os
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from urllib.parse import urljoin

from corpus.errors import UnreadableError
from corpus.records import Kind

SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:/", re.IGNORECASE)  # or a drive
SEVERAL_FILES = re.compile(r"\.\w{3,4} ?[;,|；，、\n]")


def url_beside(base: str, name: str, kind: Kind) -> str:
    """A table that came from a URL never names a file of this machine."""
    reference = name.replace("\\", "/").replace("#", "%23")
    if not SCHEME.match(reference):
        with suppress(ValueError):
            return urljoin(base, reference if reference.startswith("/") else f"./{reference}")
    raise UnreadableError(
        f'{kind} "{name}": a table from a URL may name only http(s) URLs and relative paths'
    )


class FileFinder:
    """Reads a path as written or, failing that, as Windows or macOS would have."""

    def __init__(self) -> None:
        self._entries = lru_cache(maxsize=1024)(_entries)

    def find(self, folder: Path, name: str) -> Path | None:
        written = name.strip('"').replace("\\", "/")  # Explorer copies a path with quotes
        for path in (folder / name, folder / written):
            if os.path.isfile(path):  # noqa: PTH113  (never raises)
                return path
        path = folder
        for part in Path(written).parts:
            if not os.path.exists(path / part):  # noqa: PTH110
                alike = self._entries(path).get(_folded(part), [])
                if len(alike) != 1:
                    return None
                part = alike[0]
            path /= part
        return path if path.is_file() else None

    def require(self, folder: Path, name: str, kind: Kind) -> Path:
        if path := self.find(folder, name):
            return path
        if "://" in name:
            hint = "a URL must be http(s)"
        elif PureWindowsPath(name.strip('"')).drive:
            hint = "it is on a Windows drive; make it relative to the table's folder"
        elif SEVERAL_FILES.search(name):
            hint = f"several files need a column each: {kind}_1, {kind}_2"
        else:
            hint = "paths are relative to the table's folder"
        raise UnreadableError(f'{kind} "{name}" not found ({hint})')


def _entries(folder: Path) -> dict[str, list[str]]:
    entries: dict[str, list[str]] = {}
    with suppress(OSError):
        for path in folder.iterdir():
            entries.setdefault(_folded(path.name), []).append(path.name)
    return entries


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
