"""The encoding job: run the frozen backbone over each text and image that it has not yet seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from corpus.media import decode
from corpus.shards import Shard
from corpus.workspace import Workspace
from modeling.encoder import load_encoder, tuned_folder, uses_gpu
from modeling.features import feature_cache, inputs_of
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
        known = inputs_of(shard).texts
        texts = {key: known[key] for key in self.keys if key in known}
        jpegs = shard.read_jpegs(key for key in self.keys if key not in known)
        parts = [encoder.texts(list(texts.values()))] if texts else []
        parts += [encoder.images(map(decode, jpegs.values()))] if jpegs else []
        self.cache.commit([*texts, *jpegs], to_column(np.concatenate(parts)))


def encode_shards(
    workspace: Workspace, runner: Runner, engine: str, backbone: Backbone, shards: Sequence[str]
) -> Plan:
    keys = {name: inputs_of(Shard(workspace.shards[name])).keys for name in shards}
    make_task = partial(Encode, workspace=workspace, backbone=backbone, engine=engine)
    planned = plan(feature_cache(workspace.store, backbone), keys, make_task, runner.workers)
    if planned.tasks:
        tuned_folder(backbone, engine)  # here, so that no worker waits for another to convert it
        runner.run("encode: texts and images", planned.tasks, on_gpu=uses_gpu(engine))
    return planned
