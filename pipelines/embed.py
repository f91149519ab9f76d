"""The `embed` step: each shard's vectors under a model."""

from dataclasses import dataclass

from corpus.settings import BackboneSettings
from corpus.shards import Shard
from corpus.units import Tally, Units
from corpus.workspace import Workspace, Writer
from modeling.features import feature_cache, read_clip_features, read_features
from modeling.model_unit import backbone_of, read_card, read_model
from modeling.vectors import commit_vectors
from pipelines.features import encode_shards
from pipelines.runner import Runner
from pipelines.tasks import Task


@dataclass(frozen=True)
class EmbedShard(Task):
    workspace: Workspace
    model: str
    shard: str
    name: str
    located: dict[str, str]

    @property
    def target(self) -> tuple[Units, str]:
        return self.workspace.vectors, self.name

    def run(self, threads: int) -> None:
        unit = self.workspace.models[self.model]
        model = read_model(unit)
        shard = Shard(self.workspace.shards[self.shard])
        card, store = read_card(unit), self.workspace.store
        texts, images = read_features(shard, feature_cache(store, card.backbone), self.located)
        clips = {
            kind: read_model(unit, kind=kind).embed(
                read_clip_features(shard, kind, store, card.backbone, self.located)
            )
            for kind in shard.clip_kinds
            if card.can_find(kind)
        }
        commit_vectors(*self.target, shard, model.embed(texts), model.embed(images), clips)


def embed(writer: Writer, runner: Runner, settings: BackboneSettings, model: str) -> Tally:
    workspace, wanted = writer.workspace, writer.snapshot.vectors(model)
    committed = workspace.vectors.committed()
    pending = [shard for shard, name in wanted.items() if name not in committed]
    if not pending:
        return Tally(reused=len(wanted))
    backbone = backbone_of(workspace.models[model], settings)
    encoded = encode_shards(workspace, runner, settings.engine, backbone, pending)
    tasks = [
        EmbedShard(workspace, model, shard, wanted[shard], located)
        for shard, located in encoded.located.items()
    ]
    runner.run("embed: shards", tasks)
    posts = sum(workspace.shards[shard].manifest.counts["posts"] for shard in pending)
    return encoded.tally + Tally(made=len(tasks), reused=len(wanted) - len(tasks), posts=posts)
