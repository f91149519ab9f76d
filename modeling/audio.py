"""Frozen features of sounds, from Whisper's encoder."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
import transformers

from corpus.clips import SAMPLE_RATE
from corpus.errors import ModelUnavailableError
from modeling.devices import best_device
from modeling.engine import Floats, normalise
from modeling.pretrained import load_pretrained
from modeling.weights import Backbone, audio_encoder_folder

MIN_SAMPLES = SAMPLE_RATE // 10


class AudioEncoder:
    def __init__(self, weights: Backbone, threads: int) -> None:
        torch.set_num_threads(threads)
        folder = audio_encoder_folder(weights)
        self._device = best_device()
        try:
            self._spectrogram = transformers.WhisperFeatureExtractor.from_pretrained(folder)
            whisper = load_pretrained(folder, unused="decoder")
        except (OSError, ValueError) as error:
            raise ModelUnavailableError(f"media.audio_encoder: {error}") from None
        self._encoder: Any = whisper.encoder.to(self._device).eval()

    @torch.inference_mode()
    def encode(self, samples: Floats) -> Floats:
        """The mean of the encoder's output over the sound's own length.

        Whisper's `forward` insists on 30 seconds, which for a short sound are mostly padding, so
        its steps are taken here on just the positions that are needed.
        """
        padded = np.pad(samples, (0, max(0, MIN_SAMPLES - len(samples))))
        spectrogram = self._spectrogram(
            padded, sampling_rate=SAMPLE_RATE, padding="longest", return_tensors="pt"
        )
        encoder, gelu = self._encoder, torch.nn.functional.gelu
        states = spectrogram["input_features"].to(self._device)
        states = gelu(encoder.conv2(gelu(encoder.conv1(states)))).transpose(1, 2)
        states = states + encoder.embed_positions.weight[: states.shape[1]]
        for layer in encoder.layers:
            states = layer(states, None)
        return normalise(encoder.layer_norm(states)[0].mean(dim=0).cpu().numpy())


load_audio_encoder = lru_cache(maxsize=1)(AudioEncoder)
