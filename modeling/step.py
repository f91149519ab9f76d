"""The `train` step: make the model, and pass it through the gate."""

from collections.abc import Callable, Sequence
from functools import partial

from corpus import progress
from corpus.digests import digest
from corpus.errors import InputError, ModelUnavailableError
from corpus.records import CLIPS, Kind
from corpus.settings import BackboneSettings, TrainSettings
from corpus.snapshots import Snapshot
from corpus.units import Tally
from corpus.workspace import Writer
from modeling.backbone_stage import tune_backbone
from modeling.checkpoints import Checkpoints, drop_checkpoints
from modeling.curves import Curves
from modeling.earlier import Earlier
from modeling.fine_tuned import made_once
from modeling.metrics import Metrics, measure
from modeling.model import Model
from modeling.model_unit import (
    Card,
    Fitted,
    FittedTransition,
    Outcome,
    backbone_of,
    commit_model,
    read_card,
    read_model,
    read_transition,
)
from modeling.obstacles import MIN_VALIDATION_POSTS, obstacle_to_training
from modeling.pairs import Pairs, Splits
from modeling.retraining import VERSION, corpus_size
from modeling.sides import SideSource, read_rows
from modeling.transition_stage import train_transition, validation_map
from modeling.variants import Fill, VariantSource
from modeling.weights import Backbone, audio_encoder_folder, backbone_folder

Encode = Callable[[Backbone, Sequence[str]], Tally]
"""Fills the feature cache for some shards."""


def model_name(
    snapshot: Snapshot, backbone: Backbone, settings: TrainSettings, splits: Splits
) -> str:
    """By the posts and not the shards, so that compaction makes no new model."""
    assert snapshot.recipe
    encoders = [backbone.identity, backbone.audio and backbone.audio.identity]
    name = digest(encoders, settings.shaping, snapshot.recipe.name, VERSION, splits.by_kind)
    if settings.method == "transition":
        name = digest(name, read_rows(splits))
    while name in snapshot.lost:
        name = digest(name)
    return name


def _statistics_only(
    pairs: Pairs, validation: Pairs, settings: TrainSettings
) -> tuple[Model, Metrics | None]:
    model = Model.fit(pairs.texts, pairs.images, settings)
    can_judge = len(validation.entries) >= MIN_VALIDATION_POSTS
    return model, measure(model, validation) if can_judge else None


def _shortfall(card: Card) -> str | None:
    """Only a fine-tuned backbone can fall short: `fit` never ends below where it starts."""
    for kind, outcome in card.outcomes.items():
        reached, bar = outcome.validation, outcome.untrained_validation
        if reached and bar and card.can_find(kind) and reached.mean_recall < bar.mean_recall:
            return (
                f"for {kind}, this model reaches {reached.mean_recall:.1f} on validation and the "
                f"untrained one {bar.mean_recall:.1f}"
            )
    return None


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
        self._fill = fill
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
            tally = self._make() + Tally(made=1, posts=len(posts))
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

    def _make(self) -> Tally:
        """Returns what was encoded for it."""
        flagged = self._writer.snapshot.flagged
        earlier = Earlier(self._models, self._backbone, self._settings, flagged)
        fine_tuned = earlier.fine_tuned
        backbone = fine_tuned.applied_to(self._backbone)
        tally = self._encode(self._backbone, self._shards)
        if backbone.fine_tuning:
            tally += self._encode(backbone, self._shards)
        if self._settings.fine_tune != "none":
            checkpoints = Checkpoints(self._models.store, digest(self._name, "fine-tuning"))
            source = self._variants(backbone)
            make = partial(tune_backbone, source, self._splits, self._settings, checkpoints)
            further = made_once(self._models.store, digest(self._name, "fine-tuned"), make)
            fine_tuned = further._replace(weights=further.weights or fine_tuned.weights)
            backbone = fine_tuned.applied_to(self._backbone)
            tally += self._encode(backbone, self._shards)
        fitted = {
            kind: self._fit(kind, backbone, earlier.model(kind, fine_tuned))
            for kind in self._splits.by_kind
        }
        clips = {kind: one.outcome for kind, one in fitted.items() if kind != "image"}
        own = fitted["image"].outcome
        transition = self._fit_transition() if self._settings.method == "transition" else None
        has_images = any(entry.images for entry in self._splits.entries)
        is_told = own.training_pairs > 0 if transition else has_images or not clips
        summaries = [own.summary] * is_told
        summaries += (f"{kind}: {outcome.summary}" for kind, outcome in clips.items())
        summaries += [f"image_b: {transition.outcome.summary}"] if transition else []
        size = corpus_size(self._writer.workspace.shards, self._shards)
        card = Card(
            **dict(own, summary="; ".join(filter(None, [fine_tuned.summary, *summaries]))),
            backbone=backbone,
            settings=self._settings,
            recipe=self._recipe,
            version=VERSION,
            posts=size.posts,
            pairs=size.pairs,
            clips=clips,
            transition=transition.outcome if transition else None,
        )
        commit_model(
            self._models, self._name, card, fitted, fine_tuned, earlier.fitted_on, transition
        )
        return tally

    def _fit_transition(self) -> FittedTransition:
        checkpoints = Checkpoints(self._models.store, digest(self._name, "image_b"))
        return train_transition(self._sides(self._backbone), self._settings, checkpoints)

    def _sides(self, backbone: Backbone) -> SideSource:
        return SideSource(self._models.store, self._splits, backbone)

    def _variants(self, backbone: Backbone) -> VariantSource:
        return VariantSource(self._writer.workspace, self._shards, backbone, self._fill)

    def _fit(self, kind: Kind, backbone: Backbone, earlier: Model | None) -> Fitted:
        pairs, validation = self._splits.load(backbone, "val", self._settings.max_posts, kind)
        model, metrics = untrained, baseline = _statistics_only(pairs, validation, self._settings)
        if backbone.fine_tuning:
            untrained, baseline = _statistics_only(
                *self._splits.load(backbone.pretrained, "val", self._settings.max_posts, kind),
                self._settings,
            )
        epoch, curves = 0, Curves()
        if obstacle := obstacle_to_training(self._splits, kind, pairs, validation, self._settings):
            summary = f"{obstacle}: fitted the corpus statistics only"
        else:
            from modeling.training import Candidate, fit

            assert metrics
            start, before = Candidate(0, model, metrics), f"{metrics.mean_recall:.1f}"
            what = "fine-tuned backbone" if backbone.fine_tuning else "untrained model"
            name = self._name if kind == "image" else digest(self._name, kind)
            checkpoints = Checkpoints(self._models.store, name)
            paired = pairs.paired()
            variants = self._variants(backbone).load(paired, kind, self._settings)
            best = fit(start, paired, validation, self._settings, checkpoints, variants, earlier)
            epoch, model, metrics, curves = best
            summary = (
                f"training raised mean recall on validation from {before} "
                f"to {metrics.mean_recall:.1f}"
                if epoch
                else f"no epoch beat the {what}'s {before} mean recall "
                f"on validation: kept the {what}"
            )
        if kind == "audio" and not epoch:
            summary += ", so sounds are found only by their posts' texts"
        outcome = Outcome(
            epoch=epoch,
            summary=summary,
            validation=metrics,
            untrained_validation=baseline,
            training_pairs=sum(
                entry.positives for entry in pairs.entries if entry.split == "train"
            ),
            validation_pairs=len(validation.links),
        )
        return Fitted(model, untrained, outcome, pairs.keys, curves)

    def _passes_gate(self, card: Card) -> bool:
        """For no kind worse than the untrained model or the one in use. A first model passes."""
        in_use, shortfall = self._writer.snapshot.accepted, _shortfall(card)
        if shortfall and in_use is None:
            progress.note(f"{shortfall}; it is accepted only because there is no other")
        if in_use in (None, self._name):
            return True
        if self._name in self._writer.snapshot.barred:
            progress.note(
                "this model was rejected or rolled back; `train --promote` overrules that"
            )
            return False
        if shortfall:
            progress.note(f"{shortfall}, so the model in use stays")
            return False
        old = read_card(self._models[in_use])
        reached = {
            kind: outcome.validation.mean_recall
            for kind, outcome in card.outcomes.items()
            if outcome.validation and old.can_find(kind)
        }
        transition = card.transition if old.can_find("image_b") else None
        if not (reached or transition):
            return True
        backbone = backbone_of(self._models[in_use], BackboneSettings(name=self._backbone.name))
        audio = old.backbone.audio if reached.keys() & set(CLIPS) else None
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
        if transition:
            bar = validation_map(
                self._sides(backbone), read_transition(self._models[in_use]), old.settings
            )
            if (transition.validation.mean_map if transition.validation else 0) < bar:
                progress.note(f"the model in use reaches {bar:.1f} mAP for image_b, so it stays")
                return False
        return True
