"""Clips, which are videos and sounds: decode them to a few frames, or to one plain waveform."""

import io
import wave
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from corpus.errors import UnreadableError
from corpus.media import decode, to_jpeg
from corpus.settings import MediaSettings, ShardSettings

# FFmpeg's names. Playlists, and the other formats that name further files or URLs, are left out.
CONTAINERS = "mov,matroska,avi,flv,mpeg,mpegts,asf,gif,ogg,wav,w64,flac,mp3,aac,aiff,amr"
MAX_FRAME_PIXELS = 36_000_000
MAX_FRAMES = 2_000_000
MAX_DECODED_PIXELS = 40_000_000_000
MAX_ASPECT = 16
LEGIBLE_SIDE = 1080
SAMPLE_RATE, MAX_SECONDS = 16_000, 30
MIN_RATE, MAX_RATE = 1_000, 768_000


@contextmanager
def open_stream(data: bytes, kind: str) -> Iterator[Any]:
    """Its first stream of that kind. A cover picture is no video."""
    import av

    limit = {"max_pixels": str(MAX_FRAME_PIXELS)}
    options = limit | {"format_whitelist": CONTAINERS, "protocol_whitelist": "none"}
    try:
        clip = av.open(io.BytesIO(data), "r", options=options, metadata_errors="ignore")
    except (av.FFmpegError, OSError, ValueError):
        raise UnreadableError(
            f"not a whole {kind} file (MP4, WebM, AVI, Ogg, WAV, MP3, FLAC and the like are read)"
        ) from None
    with clip:
        cover = av.stream.Disposition.attached_pic
        streams = [s for s in clip.streams if s.type == kind and not s.disposition & cover]
        if not streams:
            raise UnreadableError(f"it has no {kind} stream")
        if streams[0].codec_context is None:
            raise UnreadableError(f"there is no decoder for its {kind} codec")
        streams[0].codec_context.options = limit
        streams[0].codec_context.thread_count = 1  # each core has a worker of its own
        try:
            yield streams[0]
        except (av.FFmpegError, OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise UnreadableError(f"the {kind} is damaged ({cause})") from None


def to_shard_frames(data: bytes, count: int, settings: ShardSettings) -> list[bytes]:
    """Upright JPEGs from the middles of `count` equal stretches; a short video repeats some."""
    with open_stream(data, "video") as stream:
        wanted = _choose_frames(stream, count)
    jpegs: list[bytes] = []
    with open_stream(data, "video") as stream:
        pixels_left = MAX_DECODED_PIXELS
        for places, packets in _runs(stream, wanted):
            done, frame = len(jpegs), None
            stream.codec_context.flush_buffers()
            for place, frame in enumerate(islice(_decoded(stream, packets), places[-1] + 1)):
                pixels_left -= frame.width * frame.height  # frames may outgrow the header
                _check_work(pixels_left)
                if repeats := places.count(place):
                    jpegs += [_to_jpeg(frame, stream, settings)] * repeats
            if frame is None:
                raise UnreadableError("the video is damaged (a part of it gives no frame)")
            if lacking := done + len(places) - len(jpegs):
                jpegs += [_to_jpeg(frame, stream, settings)] * lacking
    return jpegs


def frames_to_read(data: bytes) -> list[Image.Image]:
    """For OCR: the usual frames at a legible size, whatever the settings, since it is cached."""
    jpegs = to_shard_frames(data, MediaSettings().frames, ShardSettings(image_size=LEGIBLE_SIDE))
    return list(map(decode, dict.fromkeys(jpegs)))


def to_shard_wav(data: bytes) -> bytes:
    """The first `MAX_SECONDS`, as 16-bit mono at `SAMPLE_RATE`."""
    pcm, limit = bytearray(), 2 * SAMPLE_RATE * MAX_SECONDS
    with open_stream(data, "audio") as stream:
        for frame in _resampled(_decoded(stream, _packets(stream))):
            # FFmpeg mixes down only the layouts that it has a name for.
            channels = frame.to_ndarray().reshape(frame.samples, -1)
            pcm += channels.mean(axis=1).round().astype(np.int16).tobytes()
            if len(pcm) >= limit:
                break
    if not pcm:
        raise UnreadableError("the audio is damaged or empty (it gives no sample)")
    sink = io.BytesIO()
    with wave.open(sink, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(pcm[:limit])
    return sink.getvalue()


def to_shard_track(data: bytes) -> bytes | None:
    """A video's sound. One whose sound is missing, damaged or all zeros counts as silent."""
    with suppress(UnreadableError):
        if read_wav(wav := to_shard_wav(data)).any():
            return wav
    return None


def read_wav(wav: bytes) -> NDArray[np.float32]:
    """The samples of a shard's sound, between -1 and 1."""
    with wave.open(io.BytesIO(wav)) as file:
        pcm = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    return np.asarray(pcm / 32768, np.float32)


def _packets(stream: Any) -> Iterator[Any]:
    return (packet for packet in stream.container.demux(stream) if packet.size)


def _choose_frames(stream: Any, count: int) -> dict[range, list[int]]:
    """Runs of packets that start at a key frame, each with the places of its wanted frames.

    Packets are counted, since a header's duration may be absent or wrong and seeking inexact.
    """
    starts, shown = [], []
    for number, packet in enumerate(_packets(stream)):
        if number >= MAX_FRAMES:
            raise UnreadableError(f"the video is over the limit of {MAX_FRAMES:,} frames")
        if packet.is_keyframe:
            starts.append(number)
        if not packet.is_discard:
            shown.append(number)
    starts = starts or [0]
    shown = shown[bisect_left(shown, starts[0]) :]  # a recording may begin between key frames
    if not shown:
        raise UnreadableError("the video has no frames")
    edges = [*starts, shown[-1] + 1]
    wanted: dict[range, list[int]] = {}
    for stretch in range(count):
        place = len(shown) * (2 * stretch + 1) // (2 * count)
        after = bisect_right(starts, shown[place])
        run = range(edges[after - 1], edges[after])
        wanted.setdefault(run, []).append(place - bisect_left(shown, run.start))
    pixels = stream.codec_context.width * stream.codec_context.height
    if pixels > MAX_FRAME_PIXELS:
        raise UnreadableError(f"its frames are over the limit of {MAX_FRAME_PIXELS:,} pixels")
    _check_work(MAX_DECODED_PIXELS - pixels * sum(places[-1] + 1 for places in wanted.values()))
    return wanted


def _check_work(pixels_left: int) -> None:
    if pixels_left < 0:
        raise UnreadableError(
            f"its key frames are so far apart that over {MAX_DECODED_PIXELS:,} pixels would be "
            "decoded; encode it again with more of them"
        )


def _runs(
    stream: Any, wanted: Mapping[range, list[int]]
) -> Iterator[tuple[list[int], Iterator[Any]]]:
    numbered = enumerate(_packets(stream))
    for run, group in groupby(numbered, lambda item: next((r for r in wanted if item[0] in r), 0)):
        if isinstance(run, range):
            yield wanted[run], (packet for _, packet in group)


def _decoded(stream: Any, packets: Iterator[Any]) -> Iterator[Any]:
    """Passes over a damaged packet, as a player does."""
    import av

    for packet in chain(packets, [None]):
        with suppress(av.InvalidDataError):
            yield from stream.codec_context.decode(packet)


def _to_jpeg(frame: Any, stream: Any, settings: ShardSettings) -> bytes:
    size = (frame.width * float(stream.sample_aspect_ratio or 1), frame.height)
    side = settings.image_size
    scale = min(1, side / min(size), MAX_ASPECT * side / max(size))
    width, height = (max(1, round(length * scale)) for length in size)
    image = frame.to_image(width=width, height=height, interpolation="BICUBIC")
    return to_jpeg(image.rotate(frame.rotation, expand=True), settings)


def _resampled(frames: Iterator[Any]) -> Iterator[Any]:
    """Rate and channels may change on the way."""
    import av

    for (rate, *_), alike in groupby(frames, lambda f: (f.rate, f.layout.name, f.format.name)):
        if not MIN_RATE <= rate <= MAX_RATE:
            raise UnreadableError(f"its rate of {rate:,} Hz is not {MIN_RATE:,} to {MAX_RATE:,}")
        resampler = av.AudioResampler("s16", rate=SAMPLE_RATE)
        for frame in chain(alike, [None]):
            yield from resampler.resample(frame)
