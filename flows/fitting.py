"""A fitting whose features are encoded by Beam jobs."""

from collections.abc import Mapping, Sequence
from functools import partial

from corpus.settings import Settings
from corpus.snapshots import Snapshot
from corpus.units import Tally
from corpus.workspace import Workspace
from modeling.fitting import Fitting
from modeling.weights import Backbone
from pipelines.features import encode_shards
from pipelines.runner import Runner
from pipelines.variants import encode_variant


def fitting_on(
    runner: Runner,
    workspace: Workspace,
    snapshot: Snapshot,
    settings: Settings,
    backbone: Backbone,
    aides: Mapping[str, Backbone],
) -> Fitting:
    engine = settings.backbone.engine

    def encode(backbone: Backbone, shards: Sequence[str]) -> Tally:
        return encode_shards(workspace, runner, engine, backbone, shards).tally

    fill = partial(encode_variant, workspace, runner, engine)
    return Fitting(workspace, snapshot, backbone, aides, settings.train, encode, fill)
