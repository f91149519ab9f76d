"""The `train` step: make the model, and pass it through the gate."""

from collections.abc import Callable, Sequence

from corpus import progress
from corpus.digests import digest
from corpus.errors import InputError, ModelUnavailableError
from corpus.records import Kind
from corpus.settings import TrainSettings
from corpus.snapshots import Snapshot
from corpus.units import Tally
from corpus.workspace import Writer
from modeling.checkpoints import Checkpoints, drop_checkpoints
from modeling.curves import Curves
from modeling.metrics import measure
from modeling.model import Model
from modeling.model_unit import Card, Fitted, Outcome, commit_model, read_card, read_model
from modeling.pairs import Pairs, Splits
from modeling.retraining import VERSION, corpus_size
from modeling.variants import Fill, VariantSource
from modeling.weights import Backbone, audio_encoder_folder, backbone_folder

MIN_VALIDATION_POSTS = 5

Encode = Callable[[Backbone, Sequence[str]], Tally]
"""Fills the feature cache for some shards."""


def model_name(
    snapshot: Snapshot, backbone: Backbone, settings: TrainSettings, splits: Splits
) -> str:
    """By the posts and not the shards, so that compaction makes no new model."""
    assert snapshot.recipe
    encoders = [backbone.identity, backbone.audio and backbone.audio.identity]
    name = digest(encoders, settings.shaping, snapshot.recipe.name, VERSION, splits.by_kind)
    while name in snapshot.lost:
        name = digest(name)
    return name


class Training:
    def __init__(
        self,
        writer: Writer,
        backbone: Backbone,
        settings: TrainSettings,
        encode: Encode,
        fill: Fill,
    ) -> None:
        snapshot = writer.snapshot
        if not (snapshot.shards and snapshot.recipe):
            raise InputError("there are no shards to train on; run `tuwen prepare` first")
        self._writer = writer
        self._models = writer.workspace.models
        self._shards, self._recipe = snapshot.shards, snapshot.recipe
        self._backbone = backbone
        self._settings = settings
        self._encode = encode
        self._variants = VariantSource(writer.workspace, self._shards, backbone, fill)
        self._splits = Splits(writer.workspace, self._shards)
        self._name = model_name(snapshot, backbone, settings, self._splits)

    def run(self, promote: bool = False) -> Tally:
        """With `promote`, the model is accepted whatever the gate says."""
        snapshot = self._writer.snapshot
        tally = Tally(reused=1)
        if self._name not in self._models:
            if not (posts := {e.id for entries in self._splits.by_kind.values() for e in entries}):
                raise InputError(
                    "no post has a text or a readable image that is not held; see `tuwen status`"
                )
            tally = self._encode(self._backbone, self._shards)
            tally += Tally(made=1, posts=len(posts))
            self._make()
        drop_checkpoints(self._models.store)
        card = read_card(self._models[self._name])
        if snapshot.trained != self._name:
            progress.note(card.summary)
        if promote or self._passes_gate(card):
            barred = tuple(name for name in snapshot.barred if name != self._name)
            self._writer.publish(trained=self._name, accepted=self._name, barred=barred)
        else:
            barred = tuple(sorted({*snapshot.barred, self._name}))
            self._writer.publish(trained=self._name, barred=barred)
        return tally

    def _make(self) -> None:
        fitted = {kind: self._fit(kind) for kind in self._splits.by_kind}
        clips = {kind: one.outcome for kind, one in fitted.items() if kind != "image"}
        own = fitted["image"].outcome
        has_images = any(entry.images for entry in self._splits.entries)
        summaries = [own.summary] * (has_images or not clips)
        summaries += (f"{kind}: {outcome.summary}" for kind, outcome in clips.items())
        size = corpus_size(self._writer.workspace.shards, self._shards)
        card = Card(
            **dict(own, summary="; ".join(summaries)),
            backbone=self._backbone,
            settings=self._settings,
            recipe=self._recipe,
            version=VERSION,
            posts=size.posts,
            pairs=size.pairs,
            clips=clips,
        )
        commit_model(self._models, self._name, card, fitted)

    def _fit(self, kind: Kind) -> Fitted:
        pairs, validation = self._splits.load(self._backbone, "val", self._settings.max_posts, kind)
        model = untrained = Model.fit(pairs.texts, pairs.images)
        can_judge = len(validation.entries) >= MIN_VALIDATION_POSTS
        epoch, metrics = 0, measure(untrained, validation) if can_judge else None
        baseline, curves = metrics, Curves()
        if obstacle := self._obstacle(pairs, validation, kind):
            summary = f"{obstacle}: fitted the corpus statistics only"
        else:
            from modeling.training import Candidate, fit

            assert baseline
            start = Candidate(0, untrained, baseline)
            name = self._name if kind == "image" else digest(self._name, kind)
            checkpoints = Checkpoints(self._models.store, name)
            paired = pairs.only([entry for entry in pairs.entries if entry.pairs])
            variants = self._variants.load(paired, kind, self._settings)
            best = fit(start, paired, validation, self._settings, checkpoints, variants)
            epoch, model, metrics, curves = best
            summary = (
                f"training raised mean recall on validation from {baseline.mean_recall:.1f} "
                f"to {metrics.mean_recall:.1f}"
                if epoch
                else f"no epoch beat the untrained model's {baseline.mean_recall:.1f} mean recall "
                "on validation: kept the untrained model"
            )
        if kind == "audio" and not epoch:
            summary += ", so sounds are found only by their posts' texts"
        outcome = Outcome(
            epoch=epoch,
            summary=summary,
            validation=metrics,
            untrained_validation=baseline,
            training_pairs=sum(entry.pairs for entry in pairs.entries if entry.split == "train"),
            validation_pairs=len(validation.links),
        )
        keys = {*(entry.id for entry in pairs.entries), *pairs.image_keys}
        return Fitted(model, untrained, outcome, keys, curves)

    def _obstacle(self, pairs: Pairs, validation: Pairs, kind: Kind) -> str | None:
        posts = sum(entry.split == "train" and entry.positives > 0 for entry in pairs.entries)
        if not any(entry.positives for entry in self._splits.by_kind[kind]):
            return f"there are no {kind}–text pairs"
        if posts < self._settings.min_posts:
            return f"{posts} training posts have pairs, under train.min_posts"
        if len(validation.entries) < MIN_VALIDATION_POSTS:
            return f"under {MIN_VALIDATION_POSTS} posts with pairs are in the val split"
        return None

    def _passes_gate(self, card: Card) -> bool:
        """For no kind worse than the model in use; `fit` has seen to it for the untrained one."""
        in_use = self._writer.snapshot.accepted
        if in_use in (None, self._name):
            return True
        if self._name in self._writer.snapshot.barred:
            progress.note(
                "this model was rejected or rolled back; `train --promote` overrules that"
            )
            return False
        old = read_card(self._models[in_use])
        reached = {
            kind: outcome.validation.mean_recall
            for kind, outcome in card.outcomes.items()
            if outcome.validation and old.can_find(kind)
        }
        if not reached:
            return True
        backbone = (
            self._backbone if old.backbone.identity == self._backbone.identity else old.backbone
        )
        audio = old.backbone.audio if "audio" in reached else None
        if audio and self._backbone.audio and audio.identity == self._backbone.audio.identity:
            audio = self._backbone.audio
        backbone = backbone.model_copy(update={"audio": audio})
        try:
            backbone_folder(backbone)
            if audio:
                audio_encoder_folder(audio)
        except ModelUnavailableError:
            return True  # it could not embed another post anyway
        self._encode(backbone, self._shards)
        for kind, recall in reached.items():
            _, validation = self._splits.load(backbone, "val", self._settings.max_posts, kind)
            bar = measure(read_model(self._models[in_use], kind=kind), validation).mean_recall
            if recall < bar:
                what = "" if kind == "image" else f" for {kind}"
                progress.note(
                    f"the model in use reaches {bar:.1f} on validation{what}, so it stays"
                )
                return False
        return True
