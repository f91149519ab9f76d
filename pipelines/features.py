"""The encoding job: run the frozen backbone over what it has not yet seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from corpus.clips import read_wav
from corpus.media import decode
from corpus.shards import Shard
from corpus.workspace import Workspace
from modeling.encoder import load_encoder, tuned_folder, uses_gpu
from modeling.features import audio_cache, feature_cache, inputs_of
from modeling.items import to_column
from modeling.weights import Backbone
from pipelines.caching import CacheTask, Plan, plan
from pipelines.runner import Runner


@dataclass(frozen=True)
class Encode(CacheTask):
    workspace: Workspace
    backbone: Backbone
    engine: str

    def run(self, threads: int) -> None:
        encoder = load_encoder(self.backbone, self.engine, threads)
        shard = Shard(self.workspace.shards[self.home])
        inputs = inputs_of(shard)
        texts = {key: inputs.texts[key] for key in self.keys if key in inputs.texts}
        jpegs = shard.read_jpegs(self._among(inputs.jpegs))
        jpegs |= shard.read_parts("video", self._among(inputs.frames))
        jpegs |= shard.read_parts("image_b", self._among(inputs.second_images))
        parts = [encoder.texts(list(texts.values()))] if texts else []
        parts += [encoder.images(map(decode, jpegs.values()))] if jpegs else []
        self.cache.commit([*texts, *jpegs], to_column(np.concatenate(parts)))

    def _among(self, keys: list[str]) -> list[str]:
        return sorted(set(self.keys).intersection(keys))


@dataclass(frozen=True)
class EncodeSounds(CacheTask):
    workspace: Workspace
    audio: Backbone

    def run(self, threads: int) -> None:
        from modeling.audio import load_audio_encoder

        encoder = load_audio_encoder(self.audio, threads)
        unit = self.workspace.shards[self.home]
        sounds = Shard(unit).sounds
        wavs = (part.read(unit, tar) for tar, part in map(sounds.__getitem__, self.keys))
        vectors = [encoder.encode(read_wav(wav)) for wav in wavs]
        self.cache.commit(self.keys, to_column(np.stack(vectors)))


def encode_shards(
    workspace: Workspace, runner: Runner, engine: str, backbone: Backbone, shards: Sequence[str]
) -> Plan:
    keys = {name: inputs_of(Shard(workspace.shards[name])).keys for name in shards}
    make_task = partial(Encode, workspace=workspace, backbone=backbone, engine=engine)
    planned = plan(feature_cache(workspace.store, backbone), keys, make_task, runner.workers)
    if planned.tasks:
        tuned_folder(backbone, engine)  # here, so that no worker waits for another to convert it
        runner.run("encode: texts and images", planned.tasks, on_gpu=uses_gpu(engine))
    if backbone.audio is None:
        return planned
    keys = {name: list(Shard(workspace.shards[name]).sounds) for name in shards}
    hear = partial(EncodeSounds, workspace=workspace, audio=backbone.audio)
    heard = plan(audio_cache(workspace.store, backbone.audio), keys, hear, runner.workers)
    runner.run("encode: sounds", heard.tasks, on_gpu=bool(heard.tasks) and uses_gpu("torch"))
    located = {name: planned.located[name] | heard.located[name] for name in shards}
    return Plan(planned.tasks + heard.tasks, located)
