"""The `train` step: decide whether to train, make the model, and pass it through the gate."""

from collections.abc import Callable, Sequence
from functools import cached_property

from corpus import progress
from corpus.digests import digest
from corpus.errors import InputError, ModelUnavailableError
from corpus.settings import TrainSettings
from corpus.units import Tally
from corpus.workspace import Writer
from modeling import encoder
from modeling.metrics import measure
from modeling.model import Model
from modeling.model_unit import Card, commit_model, read_card, read_model
from modeling.pairs import Pairs, Splits
from modeling.weights import Backbone, backbone_folder

VERSION = 1
MIN_VALIDATION_POSTS = 5

Encode = Callable[[Backbone, Sequence[str]], Tally]
"""Fills the feature cache for some shards."""


class Training:
    def __init__(
        self, writer: Writer, backbone: Backbone, settings: TrainSettings, encode: Encode
    ) -> None:
        self._writer = writer
        self._models = writer.workspace.models
        self._shards = writer.snapshot.shards
        if not self._shards:
            raise InputError("there are no shards to train on; run `tuwen prepare` first")
        self._backbone = backbone
        self._settings = settings
        self._encode = encode
        self._recipe = digest(
            backbone.model_dump(),
            settings.model_dump(exclude={"retrain_growth"}),
            writer.snapshot.shard_recipe,
            encoder.VERSION,
            VERSION,
        )
        self._name = digest(self._recipe, self._shards)

    def is_due(self) -> bool:
        """With no model, with changed settings, or once the corpus has grown by the set share."""
        trained = self._writer.snapshot.trained
        if trained in (None, self._name):
            return trained is None
        last = read_card(self._models[trained])
        if last.recipe != self._recipe:
            return True
        splits = self._splits
        now, then = (
            (splits.pairs, last.pairs) if splits.pairs else (len(splits.entries), last.posts)
        )
        return now > then and now - then >= then * self._settings.retrain_growth

    def run(self) -> Tally:
        if self._writer.snapshot.trained == self._name:
            return Tally(reused=1)
        if self._name in self._models:
            tally = Tally(reused=1)
        else:
            if not self._splits.entries:
                raise InputError("no post has a text or a readable image; see `tuwen status`")
            tally = self._encode(self._backbone, self._shards) + Tally(made=1)
            self._make()
        card = read_card(self._models[self._name])
        progress.note(card.summary)
        accepted = self._name if self._passes_gate(card) else self._writer.snapshot.accepted
        self._writer.publish(trained=self._name, accepted=accepted)
        return tally

    @cached_property
    def _splits(self) -> Splits:
        return Splits(self._writer.workspace, self._shards)

    def _make(self) -> None:
        pairs, validation = self._splits.load(self._backbone, "val", self._settings.max_posts)
        model = untrained = Model.fit(pairs.texts, pairs.images)
        can_judge = len(validation.entries) >= MIN_VALIDATION_POSTS
        epoch, metrics = 0, measure(untrained, validation) if can_judge else None
        baseline = metrics
        if obstacle := self._obstacle(pairs, validation):
            summary = f"{obstacle}: fitted the corpus statistics only"
        else:
            from modeling.training import Checkpoint, fit

            assert baseline
            start = Checkpoint(0, untrained, baseline)
            epoch, model, metrics = fit(start, pairs, validation, self._settings)
            summary = (
                f"training raised mean recall on validation from {baseline.mean_recall:.1f} "
                f"to {metrics.mean_recall:.1f}"
                if epoch
                else f"no epoch beat the untrained model's {baseline.mean_recall:.1f} mean recall "
                "on validation: kept the untrained model"
            )
        card = Card(
            backbone=self._backbone,
            settings=self._settings,
            recipe=self._recipe,
            posts=len(self._splits.entries),
            pairs=self._splits.pairs,
            epoch=epoch,
            summary=summary,
            validation=metrics,
            untrained_validation=baseline,
        )
        commit_model(self._models, self._name, card, model, untrained)

    def _obstacle(self, pairs: Pairs, validation: Pairs) -> str | None:
        posts = sum(entry.split == "train" and entry.pairs > 0 for entry in pairs.entries)
        if not self._splits.pairs:
            return "there are no image–text pairs"
        if posts < self._settings.min_posts:
            return f"{posts} training posts have pairs, under train.min_posts"
        if len(validation.entries) < MIN_VALIDATION_POSTS:
            return f"under {MIN_VALIDATION_POSTS} posts with pairs are in the val split"
        return None

    def _passes_gate(self, card: Card) -> bool:
        """No worse than the model in use; `fit` has seen to it for the untrained one."""
        in_use = self._writer.snapshot.accepted
        if in_use in (None, self._name) or card.validation is None:
            return True
        backbone = read_card(self._models[in_use]).backbone
        try:
            backbone_folder(backbone)
        except ModelUnavailableError:
            return True  # it could not embed another post anyway
        self._encode(backbone, self._shards)
        _, validation = self._splits.load(backbone, "val", self._settings.max_posts)
        bar = measure(read_model(self._models[in_use]), validation).mean_recall
        if card.validation.mean_recall < bar:
            progress.note(f"the model in use reaches {bar:.1f} on validation, so it stays")
        return card.validation.mean_recall >= bar
