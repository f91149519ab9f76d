"""The job that encodes augmented views, and runs the experts, for the training pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from corpus.clips import read_wav
from corpus.media import decode
from corpus.shards import Shard
from corpus.workspace import Workspace
from modeling.augmentation import augment_image, augment_sound, augment_text, random_for
from modeling.encoder import load_encoder, tuned_folder, uses_gpu
from modeling.engine import Floats
from modeling.features import inputs_of
from modeling.items import to_column
from modeling.variants import Opinion, Variant, View
from pipelines.caching import CacheTask, plan
from pipelines.runner import Runner


@dataclass(frozen=True)
class EncodeVariant(CacheTask):
    workspace: Workspace
    variant: Variant
    engine: str

    def run(self, threads: int) -> None:
        if isinstance(self.variant, Opinion):
            from modeling.experts import load_expert

            expert = load_expert(self.variant.expert, self.variant.modality == "text", threads)
            vectors = expert.encode(self._inputs())
        else:
            vectors = self._views(self.variant, threads)
        self.cache.commit(self.keys, to_column(vectors))

    def _inputs(self) -> list[Any]:
        shard, modality = Shard(self.workspace.shards[self.home]), self.variant.modality
        if modality == "text":
            return list(map(inputs_of(shard).texts.__getitem__, self.keys))
        read = shard.read_jpegs if modality == "image" else partial(shard.read_parts, modality)
        files = map(read(self.keys).__getitem__, self.keys)
        return [read_wav(data) if modality == "audio" else decode(data) for data in files]

    def _views(self, view: View, threads: int) -> Floats:
        randoms = (random_for(key, view.number) for key in self.keys)
        inputs = zip(self._inputs(), randoms, strict=True)
        if view.modality == "audio":
            from modeling.audio import load_audio_encoder

            assert view.backbone.audio
            ear = load_audio_encoder(view.backbone.audio, threads)
            return np.stack([ear.encode(augment_sound(*one)) for one in inputs])
        encoder = load_encoder(view.backbone, self.engine, threads)
        if view.modality == "text":
            return encoder.texts([augment_text(*one, view.synonyms) for one in inputs])
        return encoder.images(augment_image(*one) for one in inputs)


def encode_variant(
    workspace: Workspace,
    runner: Runner,
    engine: str,
    variant: Variant,
    keys: Mapping[str, Sequence[str]],
) -> dict[str, str]:
    """`keys` are grouped by shard. Returns the cache unit of each."""
    make_task = partial(EncodeVariant, workspace=workspace, variant=variant, engine=engine)
    planned = plan(variant.cache(workspace.store), keys, make_task, runner.workers)
    if planned.tasks:
        on_gpu = uses_gpu("torch")
        if isinstance(variant, View) and variant.modality != "audio":
            tuned_folder(variant.backbone, engine)  # so that no worker waits for another
            on_gpu = uses_gpu(engine)
        what = f"view {variant.number + 1}" if isinstance(variant, View) else "expert"
        runner.run(f"encode: {variant.modality} {what}", planned.tasks, on_gpu)
    return {key: unit for located in planned.located.values() for key, unit in located.items()}
