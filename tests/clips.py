"""Real videos and sounds, small, and a tiny random Whisper."""

import io
from fractions import Fraction

import av
import numpy as np


def video(pictures, format="mp4", codec="mpeg4", rotation=0, aspect=None, pitch=None, **options):
    """`pictures` are RGB arrays. With a pitch it has a sound track."""
    height, width, _ = pictures[0].shape
    with av.open(sink := io.BytesIO(), "w", format) as file:
        stream = file.add_stream(codec, rate=25, width=width, height=height, options=options)
        if pitch:
            track = file.add_stream("pcm_s16le", rate=16_000, layout="mono")
        if rotation:
            stream.set_display_rotation(rotation)
        if aspect:
            stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        for picture in pictures:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        file.mux(stream.encode())
        if pitch:
            file.mux(track.encode(_sine(pitch, 0.3, 16_000, "mono")))
    return sink.getvalue()


def plain(colour, size=(32, 32)):
    return np.full((*size, 3), colour, np.uint8)


def _sine(pitch, seconds, rate, layout):
    wave = (8000 * np.sin(2 * np.pi * pitch * np.arange(int(seconds * rate)) / rate)).astype("<i2")
    samples = np.repeat(wave, av.AudioLayout(layout).nb_channels)[None]
    frame = av.AudioFrame.from_ndarray(samples, "s16", layout)
    frame.rate = rate
    return frame


def tone(pitch, seconds=0.3, rate=16_000, layout="mono", format="wav", codec="pcm_s16le"):
    frame = _sine(pitch, seconds, rate, layout)
    with av.open(sink := io.BytesIO(), "w", format) as file:
        stream = file.add_stream(codec, rate=rate, layout=layout)
        file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return sink.getvalue()


def make_tiny_whisper(folder, seed=0):
    import torch
    import transformers

    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    towers = {f"{side}_{k}": size for side in ("encoder", "decoder") for k, size in sizes.items()}
    torch.manual_seed(seed)
    config = transformers.WhisperConfig(d_model=16, init_std=0.2, **towers)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(folder)
    transformers.WhisperFeatureExtractor().save_pretrained(folder)
    return folder
