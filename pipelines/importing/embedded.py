"""Media inside other files. Only their whereabouts are kept until a batch wants their bytes."""

import base64
import os
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

from corpus.errors import UnreadableError
from corpus.logins import without_credentials
from corpus.rasters import npz_to_tiff
from corpus.records import Kind, Media
from pipelines.importing import kinds
from pipelines.importing.stored import StoredMedia


class Span(NamedTuple):
    file: Path
    offset: int
    size: int
    is_base64: bool = False
    is_npz: bool = False

    def read(self, limit: int) -> bytes:
        kinds.check_size(self.size * 3 // 4 if self.is_base64 else self.size, limit)
        with self.file.open("rb") as file:
            file.seek(self.offset)
            data = file.read(self.size)
        if self.is_npz:
            return npz_to_tiff(data)
        return _from_base64(data) if self.is_base64 else data


class Embedded(NamedTuple):
    place: str
    """The URL that it was downloaded from, or its file's path and then its name within."""
    content: Span | bytes
    original: str | None = None
    """The SHA-256 of the image that this is a resized copy of."""
    kind: Kind = "image"


class EmbeddedMedia:
    """Bytes that cannot be read again from their file or the workspace wait in a temporary one."""

    def __init__(self, stored: StoredMedia) -> None:
        self.keeps_bytes = False
        self._stored = stored
        self._spans: dict[str, Span] = {}
        self._spooled: dict[str, tuple[int, int]] = {}
        self._spool: IO[bytes] | None = None

    def add(self, item: Embedded) -> Media:
        content, limit = item.content, kinds.max_bytes(item.kind)
        try:
            data = content.read(limit) if isinstance(content, Span) else content
            checksum = kinds.checksum_of(data, item.kind)
        except UnreadableError as error:
            raise UnreadableError(f"{item.kind} {item.place}: {error}") from None
        if isinstance(content, Span):
            self._spans[checksum] = content
        elif self.keeps_bytes and checksum not in self._spooled and checksum not in self._stored:
            self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
            self._spooled[checksum] = self._spool.seek(0, os.SEEK_END), len(data)
            self._spool.write(data)
        return Media(checksum, without_credentials(item.place), item.kind)

    def read(self, item: Media) -> bytes | None:
        checksum = item.sha256
        if self._spool and checksum in self._spooled:
            offset, size = self._spooled[checksum]
            self._spool.seek(offset)
            return self._spool.read(size)
        span = self._spans.get(checksum)
        return span.read(kinds.max_bytes(item.kind)) if span else None

    def close(self) -> None:
        if self._spool:
            self._spool.close()


def _from_base64(text: bytes) -> bytes:
    """Standard or URL-safe, padded or not."""
    try:
        return base64.urlsafe_b64decode(text + b"==")
    except ValueError:
        raise UnreadableError("it is not base64") from None
