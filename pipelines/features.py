"""The encoding job: run the frozen backbone over what it has not yet seen."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from corpus.cache import Holders
from corpus.clips import SAMPLE_RATE, read_wav
from corpus.media import decode
from corpus.records import Text
from corpus.shards import Shard
from corpus.units import Tally
from corpus.workspace import Workspace
from modeling import ocr
from modeling.encoder import load_encoder, tuned_folder, uses_gpu
from modeling.engine import Floats
from modeling.features import audio_cache, feature_cache, inputs_of, records_behind
from modeling.items import rows_of, to_column
from modeling.weights import Backbone
from pipelines.caching import CacheTask, fill
from pipelines.runner import Runner


@dataclass(frozen=True)
class FeatureTask(CacheTask):
    """Runs a frozen model over some of a shard's texts, pictures or sounds."""

    workspace: Workspace

    @abstractmethod
    def encode(self, keys: list[str], threads: int) -> Floats: ...

    @abstractmethod
    def encode_harmless(self, threads: int) -> None: ...

    def run(self, threads: int) -> None:
        self.cache.commit(self.keys, to_column(self.encode(self.keys, threads)))

    def rehearse(self, key: str | None, threads: int) -> None:
        if key is None:
            self.encode_harmless(threads)
        else:
            self.encode([key], threads)

    def records_behind(self, key: str) -> set[str]:
        return records_behind(self.shard(), key)

    def shard(self) -> Shard:
        return Shard(self.workspace.shards[self.home])


@dataclass(frozen=True)
class Encode(FeatureTask):
    backbone: Backbone
    engine: str

    @property
    def weights(self) -> Backbone:
        return self.backbone

    def ready_this_machine(self) -> bool:
        tuned_folder(self.backbone, self.engine)
        return uses_gpu(self.engine)

    def encode(self, keys: list[str], threads: int) -> Floats:
        ocr.load_reader.cache_clear()  # a worker has the memory for one of the two
        encoder, shard = load_encoder(self.backbone, self.engine, threads), self.shard()
        every_text = inputs_of(shard).texts
        texts = {key: every_text[key] for key in keys if key in every_text}
        jpegs = shard.read_members([key for key in keys if key not in texts])
        parts = [encoder.texts([self.text_for(*one) for one in texts.items()])] if texts else []
        parts += [encoder.images(self.picture_for(*one) for one in jpegs.items())] if jpegs else []
        vectors: Floats = np.concatenate(parts)
        return vectors[rows_of(keys, [*texts, *jpegs])]

    def encode_harmless(self, threads: int) -> None:
        encoder = load_encoder(self.backbone, self.engine, threads)
        encoder.texts([Text("", "")])
        encoder.images([Image.new("RGB", (32, 32))])

    def text_for(self, key: str, text: Text) -> Text:
        return text

    def picture_for(self, key: str, jpeg: bytes) -> Image.Image:
        return decode(jpeg)


@dataclass(frozen=True)
class EncodeSounds(FeatureTask):
    audio: Backbone

    @property
    def weights(self) -> Backbone:
        return self.audio

    def ready_this_machine(self) -> bool:
        return uses_gpu("torch")

    def encode(self, keys: list[str], threads: int) -> Floats:
        wavs = self.shard().read_members(keys)
        return np.stack([self._encode(self.sound_for(key, wavs[key]), threads) for key in keys])

    def encode_harmless(self, threads: int) -> None:
        self._encode(np.zeros(SAMPLE_RATE, np.float32), threads)

    def sound_for(self, key: str, wav: bytes) -> Floats:
        return read_wav(wav)

    def _encode(self, samples: Floats, threads: int) -> Floats:
        from modeling.audio import load_audio_encoder

        return load_audio_encoder(self.audio, threads).encode(samples)


class Encoded(NamedTuple):
    tally: Tally
    features: Holders
    sounds: Holders


def encode_shards(
    workspace: Workspace, runner: Runner, engine: str, backbone: Backbone, shards: Sequence[str]
) -> Encoded:
    def inputs(name: str) -> list[str]:
        return inputs_of(Shard(workspace.shards[name])).keys

    def sounds(name: str) -> list[str]:
        return Shard(workspace.shards[name]).sounds

    cache = feature_cache(workspace.store, backbone)
    encode = partial(Encode, workspace=workspace, backbone=backbone, engine=engine)
    seen = fill(runner, "encode: texts and images", cache, shards, inputs, encode)
    if backbone.audio is None:
        return Encoded(*seen, {})
    cache = audio_cache(workspace.store, backbone.audio)
    hear = partial(EncodeSounds, workspace=workspace, audio=backbone.audio)
    heard = fill(runner, "encode: sounds", cache, shards, sounds, hear)
    return Encoded(seen.tally + heard.tally, seen.holders, heard.holders)
