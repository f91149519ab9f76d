"""Make a model out of a snapshot's shards. It publishes nothing, so any machine may do it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from corpus.digests import digest
from corpus.errors import InputError
from corpus.records import Kind
from corpus.settings import TrainSettings
from corpus.snapshots import Snapshot
from corpus.units import Tally
from corpus.workspace import Workspace
from modeling.backbone_stage import tune_backbone
from modeling.checkpoints import Checkpoints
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
    commit_model,
)
from modeling.obstacles import MIN_VALIDATION_POSTS, obstacle_to_training
from modeling.pairs import Pairs, Splits
from modeling.retraining import VERSION, corpus_size
from modeling.sides import SideSource, read_rows
from modeling.transition_stage import train_transition
from modeling.variants import Fill, VariantSource
from modeling.weights import Backbone

Encode = Callable[[Backbone, Sequence[str]], Tally]
"""Fills the feature cache for some shards."""


def model_name(
    snapshot: Snapshot, backbone: Backbone, settings: TrainSettings, splits: Splits
) -> str:
    """By the posts and not the shards, so that compaction makes no new model."""
    assert snapshot.recipe
    encoders = [backbone.identity, backbone.audio and backbone.audio.identity]
    name = digest(encoders, settings.shaping, snapshot.recipe.name, VERSION, splits.name)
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


class Fitting:
    def __init__(
        self,
        workspace: Workspace,
        snapshot: Snapshot,
        backbone: Backbone,
        aides: Mapping[str, Backbone],
        settings: TrainSettings,
        encode: Encode,
        fill: Fill,
    ) -> None:
        if not (snapshot.shards and snapshot.recipe):
            raise InputError("there are no shards to train on; run `tuwen prepare` first")
        self._workspace, self._snapshot, self._models = workspace, snapshot, workspace.models
        self._shards, self._recipe = snapshot.shards, snapshot.recipe
        self._encode, self._fill = encode, fill
        self.backbone, self.aides, self.settings = backbone, aides, settings
        self.splits = Splits(workspace, self._shards)
        self.name = model_name(snapshot, backbone, settings, self.splits)

    def encode(self, backbone: Backbone) -> Tally:
        return self._encode(backbone, self._shards)

    def make(self) -> Tally:
        """Returns what was encoded for it."""
        flagged = self._snapshot.flagged
        earlier = Earlier(self._models, self.backbone, self.settings, flagged)
        fine_tuned = earlier.fine_tuned
        backbone = fine_tuned.applied_to(self.backbone)
        tally = self.encode(self.backbone)
        if backbone.fine_tuning:
            tally += self.encode(backbone)
        if self.settings.fine_tune != "none":
            checkpoints = Checkpoints(self._models.store, digest(self.name, "fine-tuning"))
            source = self._variants(backbone)
            make = partial(tune_backbone, source, self.splits, self.settings, checkpoints)
            further = made_once(self._models.store, digest(self.name, "fine-tuned"), make)
            fine_tuned = further._replace(weights=further.weights or fine_tuned.weights)
            backbone = fine_tuned.applied_to(self.backbone)
            tally += self.encode(backbone)
        fitted = {
            kind: self._fit(kind, backbone, earlier.model(kind, fine_tuned))
            for kind in self.splits.by_kind
        }
        clips = {kind: one.outcome for kind, one in fitted.items() if kind != "image"}
        own = fitted["image"].outcome
        transition = self._fit_transition() if self.settings.method == "transition" else None
        has_images = any(entry.images for entry in self.splits.by_kind["image"])
        is_told = own.training_pairs > 0 if transition else has_images or not clips
        summaries = [own.summary] * is_told
        summaries += (f"{kind}: {outcome.summary}" for kind, outcome in clips.items())
        summaries += [f"image_b: {transition.outcome.summary}"] if transition else []
        size = corpus_size(self._workspace.shards, self._shards)
        card = Card(
            **dict(own, summary="; ".join(filter(None, [fine_tuned.summary, *summaries]))),
            backbone=backbone,
            settings=self.settings,
            recipe=self._recipe,
            version=VERSION,
            posts=size.posts,
            pairs=size.pairs,
            clips=clips,
            transition=transition.outcome if transition else None,
        )
        commit_model(
            self._models, self.name, card, fitted, fine_tuned, earlier.fitted_on, transition
        )
        return tally

    def _fit_transition(self) -> FittedTransition:
        checkpoints = Checkpoints(self._models.store, digest(self.name, "image_b"))
        source = SideSource(self._models.store, self.splits, self.backbone)
        return train_transition(source, self.settings, checkpoints)

    def _variants(self, backbone: Backbone) -> VariantSource:
        return VariantSource(self._workspace, self._shards, backbone, self._fill, self.aides)

    def _fit(self, kind: Kind, backbone: Backbone, earlier: Model | None) -> Fitted:
        pairs, validation = self.splits.load(backbone, "val", self.settings.max_posts, kind)
        model, metrics = untrained, baseline = _statistics_only(pairs, validation, self.settings)
        if backbone.fine_tuning:
            untrained, baseline = _statistics_only(
                *self.splits.load(backbone.pretrained, "val", self.settings.max_posts, kind),
                self.settings,
            )
        epoch, curves = 0, Curves()
        if obstacle := obstacle_to_training(self.splits, kind, pairs, validation, self.settings):
            summary = f"{obstacle}: fitted the corpus statistics only"
        else:
            from modeling.learner import Candidate
            from modeling.training import fit

            assert metrics
            start, before = Candidate(0, model, metrics), f"{metrics.mean_recall:.1f}"
            what = "fine-tuned backbone" if backbone.fine_tuning else "untrained model"
            name = self.name if kind == "image" else digest(self.name, kind)
            checkpoints = Checkpoints(self._models.store, name)
            paired = pairs.paired()
            variants = self._variants(backbone).load(paired, kind, self.settings)
            best = fit(start, paired, validation, self.settings, checkpoints, variants, earlier)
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
