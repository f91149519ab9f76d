"""Check cheaply that some bytes are the kind of media that their column says."""

import io
from pathlib import Path
from typing import get_args

from corpus import media
from corpus.digests import sha256
from corpus.errors import UnreadableError
from corpus.records import MediaKind
from pipelines.importing import limits

KINDS: tuple[MediaKind, ...] = get_args(MediaKind)
CLIPS = ("video", "audio")
# FFmpeg's names. Playlists, and the other formats that name further files or URLs, are left out.
CONTAINERS = "mov,matroska,avi,flv,mpeg,mpegts,asf,gif,ogg,wav,w64,flac,mp3,aac,aiff,amr"


def max_bytes(kind: MediaKind) -> int:
    return limits.MAX_CLIP if kind in CLIPS else media.MAX_BYTES


def read_file(path: Path, kind: MediaKind) -> bytes:
    try:
        check_size(path.stat().st_size, max_bytes(kind))
        with path.open("rb") as file:
            return file.read(path.stat().st_size)
    except OSError as error:
        raise UnreadableError(error.strerror) from None


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise UnreadableError(f"the file is {limits.over(limit)}")


def checksum_of(data: bytes, kind: MediaKind) -> str:
    """Raises UnreadableError if the bytes are not of that kind."""
    check_size(len(data), max_bytes(kind))
    if kind in CLIPS:
        _check_clip(data, kind)
    else:
        media.measure(data)
    return sha256(data)


def _check_clip(data: bytes, kind: MediaKind) -> None:
    import av

    options = {
        "format_whitelist": CONTAINERS,
        "protocol_whitelist": "none",
        "max_pixels": str(media.MAX_PIXELS),
    }
    try:
        with av.open(io.BytesIO(data), "r", options=options, metadata_errors="ignore") as clip:
            cover = av.stream.Disposition.attached_pic
            found = any(s.type == kind and not s.disposition & cover for s in clip.streams)
    except (av.FFmpegError, OSError, ValueError):
        raise UnreadableError(
            f"not a whole {kind} file (MP4, WebM, AVI, Ogg, WAV, MP3, FLAC and the like are read)"
        ) from None
    if not found:
        raise UnreadableError(f"it has no {kind} stream")
