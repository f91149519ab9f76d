"""The `embed` step: each shard's vectors under a model."""

from dataclasses import dataclass

from corpus.cache import Cache
from corpus.posts import read_posts
from corpus.records import CLIPS, Kind
from corpus.set_aside import set_aside_media
from corpus.settings import BackboneSettings
from corpus.shards import Shard
from corpus.units import Tally, Unit, Units
from corpus.workspace import Workspace, Writer
from modeling.features import (
    audio_cache,
    feature_cache,
    inputs_of,
    read_clip_features,
    read_features,
)
from modeling.items import Items
from modeling.model_unit import Card, backbone_of, read_card, read_model, read_transition
from modeling.pixels import inputs_for, stored_images
from modeling.transition import OWN_SPACES, Space
from modeling.vectors import Embedded, commit_vectors
from pipelines.features import encode_shards
from pipelines.runner import Runner
from pipelines.tasks import Task


@dataclass(frozen=True)
class EmbedShard(Task):
    workspace: Workspace
    model: str
    shard: str
    name: str
    features: tuple[str, ...]
    sounds: tuple[str, ...]
    """The units of each cache that hold what it needs."""

    @property
    def target(self) -> tuple[Units, str]:
        return self.workspace.vectors, self.name

    def run(self, threads: int) -> None:
        unit = self.workspace.models[self.model]
        model = read_model(unit)
        shard = Shard(self.workspace.shards[self.shard])
        card, store = read_card(unit), self.workspace.store
        cache = feature_cache(store, card.backbone)
        located = cache.locate(inputs_of(shard).keys, self.features)
        if card.backbone.audio:
            located |= audio_cache(store, card.backbone.audio).locate(shard.sounds, self.sounds)
        texts, images = read_features(shard, cache, located)
        others, faults = _sides(unit, card, shard, cache, located)
        for kind in CLIPS:
            if kind in shard.clip_kinds and card.can_find(kind):
                features = read_clip_features(shard, kind, store, card.backbone, located)
                others[kind] = shard.checksums(kind), read_model(unit, kind=kind).embed(features)
        set_aside = set_aside_media(read_posts(shard.unit), faults) if faults else []
        embedded = model.embed(texts), model.embed(images)
        commit_vectors(*self.target, shard, *embedded, others, set_aside)


def _sides(
    model: Unit, card: Card, shard: Shard, cache: Cache, located: dict[str, str]
) -> tuple[dict[Space, Embedded], dict[tuple[Kind, str], str]]:
    """Each image modality in its own space, and what the model cannot read."""
    if not card.can_find("image_b"):
        return {}, {}
    transition, embedded, faults = read_transition(model), {}, {}
    for kind, space in OWN_SPACES.items():
        fitting = {}
        for key, image in stored_images(shard, kind).items():
            if fault := transition.band_fault(kind, image.bands):
                faults[kind, key] = fault
            else:
                fitting[key] = image
        if fitting:
            inputs = inputs_for(list(fitting.values()), card.settings, cache, located)
            embedded[space] = list(fitting), Items.clips(transition.embed(kind, inputs))
    return embedded, faults


def embed(writer: Writer, runner: Runner, settings: BackboneSettings, model: str) -> Tally:
    workspace, wanted = writer.workspace, writer.snapshot.vectors(model)
    committed = workspace.vectors.committed()
    pending = [shard for shard, name in wanted.items() if name not in committed]
    if not pending:
        return Tally(reused=len(wanted))
    backbone = backbone_of(workspace.models[model], settings)
    encoded = encode_shards(workspace, runner, settings.engine, backbone, pending)
    tasks = [
        EmbedShard(workspace, model, shard, wanted[shard], own, encoded.sounds.get(shard, ()))
        for shard, own in encoded.features.items()
    ]
    runner.run("embed: shards", tasks)
    posts = sum(unit.manifest.counts["posts"] for unit in workspace.shards.each(pending))
    made = workspace.vectors.each(task.name for task in tasks)
    set_aside = sum(len(unit.manifest.set_aside) for unit in made)
    reused = len(wanted) - len(tasks)
    return encoded.tally + Tally(made=len(tasks), reused=reused, posts=posts, set_aside=set_aside)
