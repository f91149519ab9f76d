"""Images inside other files. Only their whereabouts are kept until a batch wants their bytes."""

import base64
import os
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

from corpus import media
from corpus.digests import sha256
from corpus.errors import UnreadableError
from corpus.records import Media


class Span(NamedTuple):
    file: Path
    offset: int
    size: int
    is_base64: bool = False

    def read(self) -> bytes:
        if self.size > media.MAX_BYTES * (4 / 3 if self.is_base64 else 1):
            raise UnreadableError(f"it is over the limit of {media.MAX_BYTES >> 20} MB")
        with self.file.open("rb") as file:
            file.seek(self.offset)
            data = file.read(self.size)
        return _from_base64(data) if self.is_base64 else data


class Embedded(NamedTuple):
    place: str
    """The URL that it was downloaded from, or its file's path and then its name within."""
    content: Span | bytes
    original: str | None = None
    """The SHA-256 of the image that this is a resized copy of."""


class EmbeddedImages:
    """Bytes that cannot be read again from their file wait in a temporary one."""

    def __init__(self) -> None:
        self.keeps_bytes = False
        self._spans: dict[str, Span] = {}
        self._spooled: dict[str, tuple[int, int]] = {}
        self._spool: IO[bytes] | None = None

    def add(self, image: Embedded) -> Media:
        content = image.content
        try:
            data = content.read() if isinstance(content, Span) else content
            media.measure(data)
        except UnreadableError as error:
            raise UnreadableError(f"image {image.place}: {error}") from None
        checksum = sha256(data)
        if isinstance(content, Span):
            self._spans[checksum] = content
        elif self.keeps_bytes and checksum not in self._spooled:
            self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
            self._spooled[checksum] = self._spool.seek(0, os.SEEK_END), len(data)
            self._spool.write(data)
        return Media(checksum, image.place)

    def read(self, checksum: str) -> bytes | None:
        if self._spool and checksum in self._spooled:
            offset, size = self._spooled[checksum]
            self._spool.seek(offset)
            return self._spool.read(size)
        return self._spans[checksum].read() if checksum in self._spans else None

    def close(self) -> None:
        if self._spool:
            self._spool.close()


def _from_base64(text: bytes) -> bytes:
    """Standard or URL-safe, padded or not."""
    try:
        return base64.urlsafe_b64decode(text + b"==")
    except ValueError:
        raise UnreadableError("it is not base64") from None
