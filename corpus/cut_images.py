"""Show an image that lacks its last few bytes, as browsers do, and refuse one that lacks more."""

import io
import re
import struct
import zlib
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from corpus.colours import strips, to_rgb
from corpus.errors import UnreadableError

CUT_SHORT = "the image is damaged (the file is cut short)"
JPEG_END, PNG_END = b"\xff\xd9", b"IEND\xaeB`\x82"
JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
JPEG_PROGRESSIVE, JPEG_SCAN = 0xC2, 0xDA
# Each restart marker is there in case the decoder is waiting for that one.
JPEG_NOISE = b"".join(bytes([*range(7, 255, 3), 0xFF, 0xD0 + restart]) for restart in range(8))
GIF_BLOCK = 255
WEBP_SLACK = 1 << 16


def mended_webp(data: bytes) -> bytes:
    """Anything else is returned as it is. A WebP says how long it is, and will not open shorter."""
    if data[:4] != b"RIFF" or data[8:12] != b"WEBP":
        return data
    missing = 8 + int.from_bytes(data[4:8], "little") - len(data)
    if missing <= 0:
        return data
    if missing > min(max(32, len(data) // 100), len(data) // 10):
        raise UnreadableError(CUT_SHORT)
    mended, at = bytearray(data + bytes(missing)), 12
    while at + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, at)
        if name in (b"VP8 ", b"VP8L") and at + 8 + size > len(data):
            # It may take more zeros to finish the picture than it took real bytes.
            mended += bytes(WEBP_SLACK)
            struct.pack_into("<I", mended, at + 4, size + WEBP_SLACK)
            struct.pack_into("<I", mended, 4, len(mended) - 8)
        at += 8 + size + size % 2
    return bytes(mended)


def may_be_cut(data: bytes, format: str | None) -> bool:
    if format in ("JPEG", "MPO"):
        return not data.endswith(JPEG_END)
    return format == "GIF" or (format == "PNG" and not data.endswith(PNG_END))


def decode_cut(data: bytes, format: str | None) -> Image.Image:
    """The lost rows are those that change with what stands in for the missing data."""
    return _decode_cut_rows(data) if format in ("PNG", "GIF") else _decode_cut_jpeg(data)


def _decode_cut_rows(data: bytes) -> Image.Image:
    sums = _row_sums(_loaded_over(data, 1))
    image = _loaded_over(data, 0)
    lost = np.flatnonzero(sums != _row_sums(image))
    if len(lost) > _rows_to_spare(image):
        raise UnreadableError(CUT_SHORT)
    image = to_rgb(image)
    for row in lost.tolist():
        image.paste("white", (0, row, image.width, row + 1))
    return image


def _loaded_over(data: bytes, ground: int) -> Image.Image:
    """Pillow's own switch for cut files would hold for every thread, and tells nothing."""
    # A GIF's last block is only decoded if it is full.
    image: Any = Image.open(io.BytesIO(data + bytes(GIF_BLOCK * data.startswith(b"GIF"))))
    image.load_prepare()
    image.im.paste(ground, image.tile[0].extents)
    image.load_prepare = lambda: None
    with suppress(OSError, SyntaxError):
        image.load()
    image.tile = []
    return image  # type: ignore[no-any-return]


def _decode_cut_jpeg(data: bytes) -> Image.Image:
    data = data.rstrip(b"\xff")
    is_progressive, unfinished = _read_scans(data)
    if unfinished:
        raise UnreadableError(CUT_SHORT)
    sums = _row_sums(Image.open(io.BytesIO(data + JPEG_NOISE + JPEG_END)))
    image = Image.open(io.BytesIO(data + JPEG_END))
    changed = np.flatnonzero(sums != _row_sums(image))
    # The last of several scans only sharpens rows that are already there.
    spare = image.height // 2 if is_progressive else _rows_to_spare(image)
    if len(changed) and image.height - changed[0] > spare:
        raise UnreadableError(CUT_SHORT)
    return to_rgb(image)


def _read_scans(data: bytes) -> tuple[bool, bool]:
    """Whether a JPEG is progressive, and whether any of its scans has yet to begin."""
    awaited: set[tuple[int, int]] = set()
    is_progressive, at = False, 2
    while (marker := JPEG_MARKER.search(data, at)) and marker[0] != JPEG_END:
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        kind, body = marker[0][1], data[marker.end() + 2 : at]
        if at >= len(data):
            break
        if kind == JPEG_PROGRESSIVE:
            is_progressive = True
            awaited = {(channel, frequency) for channel in body[6::3] for frequency in range(64)}
        elif kind == JPEG_SCAN:
            first, last, bits = body[-3:]
            if bits & 15 == 0:  # it brings these frequencies' lowest bit
                channels = body[1:-3:2]
                awaited -= {(channel, n) for channel in channels for n in range(first, last + 1)}
    return is_progressive, bool(awaited)


def _rows_to_spare(image: Image.Image) -> int:
    return min(max(32, image.height // 20), image.height // 4)


def _row_sums(image: Image.Image) -> NDArray[Any]:
    rows = (row for _, strip in strips(image) for row in np.asarray(strip))
    return np.array([zlib.crc32(row.tobytes()) for row in rows])
