import io
import random
import wave
from contextlib import suppress

import numpy as np
import pytest

from corpus import clips
from corpus.clips import read_wav, to_shard_frames, to_shard_wav
from corpus.errors import UnreadableError
from corpus.media import decode
from corpus.settings import ShardSettings
from tests.clips import plain, tone, video

SHARDS = ShardSettings(image_size=32)


def frames_of(data, count):
    return [np.asarray(decode(jpeg)) for jpeg in to_shard_frames(data, count, SHARDS)]


@pytest.mark.parametrize(
    ("format", "codec"),
    [("mp4", "libx264"), ("mpegts", "libx264"), ("avi", "mpeg4"), ("webm", "libvpx")],
)
@pytest.mark.parametrize(("length", "keys"), [(1, 9), (21, 9), (40, 1), (40, 7), (40, 99)])
def test_frames_come_from_the_middles_of_equal_stretches(format, codec, length, keys):
    data = video([plain(6 * number) for number in range(length)], format, codec, g=str(keys))
    numbers = [round(frame.mean() / 6) for frame in frames_of(data, 4)]
    assert numbers == [int(length * share) for share in (1 / 8, 3 / 8, 5 / 8, 7 / 8)]


@pytest.mark.parametrize("turns", range(4))
def test_frames_are_upright_and_scaled_down(turns):
    picture = plain(0, (64, 128))
    picture[:32, :64] = 255
    (frame,) = frames_of(video([picture], rotation=90 * turns), 1)
    assert np.abs(frame - np.rot90(picture[::2, ::2], turns).astype(int)).mean() < 8


def test_wide_pixels_are_made_square():
    (frame,) = frames_of(video([plain(0)], aspect=2), 1)
    assert frame.shape == (32, 64, 3)


@pytest.mark.parametrize(
    ("limit", "reason"),
    [("MAX_FRAMES", "frames"), ("MAX_DECODED_PIXELS", "far apart"), ("MAX_FRAME_PIXELS", None)],
)
def test_a_video_past_a_limit_is_refused(monkeypatch, limit, reason):
    data = video([plain(0)] * 20)
    monkeypatch.setattr(clips, limit, 10)
    with pytest.raises(UnreadableError, match=reason):
        frames_of(data, 2)


@pytest.mark.parametrize(
    "form",
    [
        {"rate": 8000},
        {"rate": 11_111, "layout": "stereo"},
        {"rate": 96_000, "layout": "7.1"},
        {"rate": 48_000, "layout": "5.1", "format": "flac", "codec": "flac"},
        {"rate": 44_100, "layout": "stereo", "format": "mp3", "codec": "libmp3lame"},
        {"rate": 48_000, "layout": "7.1", "format": "mp4", "codec": "aac"},
    ],
)
def test_a_sound_keeps_its_pitch_and_length_at_any_rate_and_layout(form):
    samples = read_wav(to_shard_wav(tone(440, seconds=1, **form)))
    assert len(samples) == pytest.approx(16_000, rel=0.03)
    assert np.abs(np.fft.rfft(samples, 16_000)).argmax() == 440


def raw_wav(channels, rate, count):
    with wave.open(sink := io.BytesIO(), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(np.full(count * channels, 1000, "<i2").tobytes())
    return sink.getvalue()


@pytest.mark.parametrize("channels", [1, 3, 11, 32])
def test_channels_without_names_are_mixed(channels):
    samples = read_wav(to_shard_wav(raw_wav(channels, 16_000, 800)))
    assert samples * 32768 == pytest.approx([1000] * 800, abs=20)


def test_a_long_sound_is_cut_and_an_empty_or_absurd_one_refused():
    assert len(read_wav(to_shard_wav(raw_wav(1, 1000, 40_000)))) == 30 * 16_000
    with pytest.raises(UnreadableError, match="no sample"):
        to_shard_wav(raw_wav(1, 8000, 0))
    with pytest.raises(UnreadableError, match="rate of 1 Hz"):
        to_shard_wav(raw_wav(1, 1, 5000))


def test_a_damaged_clip_is_decoded_whole_or_refused():
    rng = random.Random(0)
    pictures = [plain(20 * number) for number in range(10)]
    films = [video(pictures, "mp4", "libx264", g="3"), video(pictures, "matroska")]
    sounds = [tone(440, format="flac", codec="flac"), tone(440, format="mp3", codec="libmp3lame")]
    for data in [*films, *sounds] * 40:
        damaged = bytearray(data[: rng.choice([len(data), rng.randrange(1, len(data))])])
        for _ in range(rng.randrange(20)):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        with suppress(UnreadableError):
            if data in films:
                assert len(frames_of(bytes(damaged), 5)) == 5
            else:
                assert len(read_wav(to_shard_wav(bytes(damaged))))
