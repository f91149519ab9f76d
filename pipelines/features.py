"""The encoding job: run the frozen backbone over each text and image that it has not yet seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corpus.cache import Cache
from corpus.media import decode
from corpus.shards import Shard
from corpus.units import Tally, Units
from corpus.workspace import Workspace
from modeling.encoder import load_encoder, tuned_folder, uses_gpu
from modeling.features import feature_cache, inputs_of
from modeling.items import to_column
from modeling.weights import Backbone
from pipelines.runner import Runner
from pipelines.tasks import Task, chunks


@dataclass(frozen=True)
class Encode(Task):
    workspace: Workspace
    backbone: Backbone
    engine: str
    shard: str
    keys: list[str]

    @property
    def target(self) -> tuple[Units, str]:
        return feature_cache(self.workspace.store, self.backbone).units, Cache.unit_name(self.keys)

    @property
    def size(self) -> int:
        return len(self.keys)

    def run(self, threads: int) -> None:
        encoder = load_encoder(self.backbone, self.engine, threads)
        shard = Shard(self.workspace.shards[self.shard])
        known = inputs_of(shard).texts
        texts = {key: known[key] for key in self.keys if key in known}
        jpegs = shard.read_jpegs(key for key in self.keys if key not in known)
        parts = [encoder.texts(list(texts.values()))] if texts else []
        parts += [encoder.images(map(decode, jpegs.values()))] if jpegs else []
        cache = feature_cache(self.workspace.store, self.backbone)
        cache.commit([*texts, *jpegs], to_column(np.concatenate(parts)))


def encode_shards(
    workspace: Workspace, runner: Runner, engine: str, backbone: Backbone, shards: Sequence[str]
) -> Tally:
    keys = {name: inputs_of(Shard(workspace.shards[name])).keys for name in shards}
    _, missing = feature_cache(workspace.store, backbone).plan(keys)
    tasks = [
        Encode(workspace, backbone, engine, *chunk) for chunk in chunks(missing, runner.workers)
    ]
    if tasks:
        tuned_folder(backbone, engine)  # here, so that no worker waits for another to convert it
        runner.run("encode: texts and images", tasks, on_gpu=uses_gpu(engine))
    return Tally(made=len(tasks))
