"""Send an original in pieces, as a file that no browser will run."""

import hashlib
import re
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from fastapi import HTTPException
from fastapi.responses import StreamingResponse

from corpus.errors import DamagedError
from tuwen.service.catalogue import Stretch
from tuwen.service.context import Service
from tuwen.service.live import Edition

PIECE = 4 << 20
ONE_RANGE = re.compile(r"bytes=(\d{1,18})-(\d{0,18})|bytes=-(\d{1,18})")


class FileType(NamedTuple):
    media_type: str
    suffix: str


# By how a file starts, and never by what its site called it. None of these can hold a script.
FILE_TYPES = {
    rb"\xff\xd8\xff": FileType("image/jpeg", "jpg"),
    rb"\x89PNG": FileType("image/png", "png"),
    rb"GIF8": FileType("image/gif", "gif"),
    rb"RIFF....WEBP": FileType("image/webp", "webp"),
    rb"BM": FileType("image/bmp", "bmp"),
    rb"II[*+]\0|MM\0[*+]": FileType("image/tiff", "tif"),
    rb"....ftypavi": FileType("image/avif", "avif"),
    rb"....ftyp(he[iv]|m[is]f1)": FileType("image/heic", "heic"),
    rb"....ftypM4A": FileType("audio/mp4", "m4a"),
    rb"....(ftypqt|moov|mdat|wide)": FileType("video/quicktime", "mov"),
    rb"....ftyp": FileType("video/mp4", "mp4"),
    rb"\x1a\x45\xdf\xa3.*webm": FileType("video/webm", "webm"),
    rb"\x1a\x45\xdf\xa3": FileType("video/x-matroska", "mkv"),
    rb"RIFF....AVI ": FileType("video/x-msvideo", "avi"),
    rb"FLV": FileType("video/x-flv", "flv"),
    rb"\0\0\x01\xba": FileType("video/mpeg", "mpg"),
    rb"\x30\x26\xb2\x75": FileType("video/x-ms-asf", "asf"),
    rb"OggS.*theora": FileType("video/ogg", "ogv"),
    rb"OggS": FileType("audio/ogg", "ogg"),
    rb"RIFF....WAVE": FileType("audio/wav", "wav"),
    rb"fLaC": FileType("audio/flac", "flac"),
    rb"FORM....AIF": FileType("audio/aiff", "aiff"),
    rb"#!AMR": FileType("audio/amr", "amr"),
    rb"\xff[\xf0\xf1\xf8\xf9]": FileType("audio/aac", "aac"),
    rb"ID3|\xff[\xe2-\xff]": FileType("audio/mpeg", "mp3"),
}
UNKNOWN = FileType("application/octet-stream", "bin")


def file_type(stored: Stretch) -> FileType:
    start = stored.read_unverified(0, min(stored.size, 64))
    known = (kind for magic, kind in FILE_TYPES.items() if re.match(magic, start, re.DOTALL))
    return next(known, UNKNOWN)


async def download(
    service: Service, locate: Callable[[Edition], Stretch], ranges: str | None
) -> StreamingResponse:
    """Each piece is looked up afresh, so a download outlasts a compaction but not a takedown."""
    stored, kind = await service.run(service.reads, lambda e: (s := locate(e), file_type(s)))
    part = wanted_part(ranges, stored.size)
    wanted = part or range(stored.size)
    checksum = hashlib.sha256() if len(wanted) == stored.size else None

    async def piece(start: int) -> bytes:
        end = min(start + PIECE, wanted.stop)

        def read(edition: Edition) -> bytes:
            data = (stretch := locate(edition)).read_unverified(start, end)
            if checksum:
                checksum.update(data)
                if end == stored.size and checksum.hexdigest() != stored.sha256:
                    fault = f"{stretch.unit.url(stretch.file)} does not match its checksum"
                    raise DamagedError(stretch.unit.folder, fault)
            return data

        return await service.run(service.reads, read)

    async def pieces(first: bytes) -> AsyncIterator[bytes]:
        yield first
        for start in wanted[PIECE::PIECE]:
            yield await piece(start)

    headers = {
        "Accept-Ranges": "bytes",
        "Content-Disposition": f'attachment; filename="{stored.sha256[:12]}.{kind.suffix}"',
        "Content-Length": str(len(wanted)),
    }
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part[-1]}/{stored.size}"
    body = pieces(await piece(wanted.start))  # a fault in the first can still be an error's status
    return StreamingResponse(body, 206 if part else 200, headers, kind.media_type)


def wanted_part(ranges: str | None, size: int) -> range | None:
    """None for the whole, which is also a fair answer to several ranges or a malformed one."""
    if not (match := ONE_RANGE.fullmatch(ranges or "")):
        return None
    first, last, tail = match.groups()
    if tail:
        part = range(max(0, size - int(tail)), size)
    else:
        part = range(int(first), min(size, int(last or size) + 1))
    if not part:
        raise HTTPException(416, f"it has {size} bytes", {"Content-Range": f"bytes */{size}"})
    return part
