"""Check cheaply that some bytes are the kind of media that their column says."""

from pathlib import Path

from corpus import media
from corpus.clips import open_stream
from corpus.digests import sha256
from corpus.errors import UnreadableError
from corpus.records import CLIPS, Kind
from pipelines.importing import limits


def max_bytes(kind: Kind) -> int:
    return limits.MAX_CLIP if kind in CLIPS else media.MAX_BYTES


def read_file(path: Path, kind: Kind) -> bytes:
    try:
        check_size(path.stat().st_size, max_bytes(kind))
        with path.open("rb") as file:
            return file.read(path.stat().st_size)
    except OSError as error:
        raise UnreadableError(error.strerror) from None


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise UnreadableError(f"the file is {limits.over(limit)}")


def checksum_of(data: bytes, kind: Kind) -> str:
    """Raises UnreadableError if the bytes are not of that kind."""
    check_size(len(data), max_bytes(kind))
    if kind in CLIPS:
        with open_stream(data, kind):
            pass
    else:
        media.measure(data)
    return sha256(data)
