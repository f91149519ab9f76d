"""The `train` step: make the model, and pass it through the gate."""

from collections.abc import Callable, Sequence

from corpus import progress
from corpus.digests import digest
from corpus.errors import InputError, ModelUnavailableError
from corpus.settings import TrainSettings
from corpus.snapshots import Snapshot
from corpus.units import Tally
from corpus.workspace import Writer
from modeling.checkpoints import Checkpoints, drop_checkpoints
from modeling.metrics import measure
from modeling.model import Model
from modeling.model_unit import Card, commit_model, read_card, read_model
from modeling.pairs import Pairs, Splits
from modeling.retraining import VERSION, corpus_size
from modeling.weights import Backbone, backbone_folder

MIN_VALIDATION_POSTS = 5

Encode = Callable[[Backbone, Sequence[str]], Tally]
"""Fills the feature cache for some shards."""


def model_name(
    snapshot: Snapshot, backbone: Backbone, settings: TrainSettings, splits: Splits
) -> str:
    """By the posts and not the shards, so that compaction makes no new model."""
    assert snapshot.recipe
    name = digest(
        backbone.identity, settings.shaping, snapshot.recipe.name, VERSION, splits.entries
    )
    while name in snapshot.lost:
        name = digest(name)
    return name


class Training:
    def __init__(
        self, writer: Writer, backbone: Backbone, settings: TrainSettings, encode: Encode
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
        self._splits = Splits(writer.workspace, self._shards)
        self._name = model_name(snapshot, backbone, settings, self._splits)

    def run(self, promote: bool = False) -> Tally:
        """With `promote`, the model is accepted whatever the gate says."""
        snapshot = self._writer.snapshot
        tally = Tally(reused=1)
        if self._name not in self._models:
            if not self._splits.entries:
                raise InputError(
                    "no post has a text or a readable image that is not held; see `tuwen status`"
                )
            tally = self._encode(self._backbone, self._shards)
            tally += Tally(made=1, posts=len(self._splits.entries))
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
        pairs, validation = self._splits.load(self._backbone, "val", self._settings.max_posts)
        model = untrained = Model.fit(pairs.texts, pairs.images)
        can_judge = len(validation.entries) >= MIN_VALIDATION_POSTS
        epoch, metrics = 0, measure(untrained, validation) if can_judge else None
        baseline = metrics
        if obstacle := self._obstacle(pairs, validation):
            summary = f"{obstacle}: fitted the corpus statistics only"
        else:
            from modeling.training import Candidate, fit

            assert baseline
            start = Candidate(0, untrained, baseline)
            checkpoints = Checkpoints(self._models.store, self._name)
            epoch, model, metrics = fit(start, pairs, validation, self._settings, checkpoints)
            summary = (
                f"training raised mean recall on validation from {baseline.mean_recall:.1f} "
                f"to {metrics.mean_recall:.1f}"
                if epoch
                else f"no epoch beat the untrained model's {baseline.mean_recall:.1f} mean recall "
                "on validation: kept the untrained model"
            )
        size = corpus_size(self._writer.workspace.shards, self._shards)
        card = Card(
            backbone=self._backbone,
            settings=self._settings,
            recipe=self._recipe,
            version=VERSION,
            posts=size.posts,
            pairs=size.pairs,
            epoch=epoch,
            summary=summary,
            validation=metrics,
            untrained_validation=baseline,
        )
        fitted_on = {*(entry.id for entry in pairs.entries), *pairs.image_keys}
        commit_model(self._models, self._name, card, model, untrained, fitted_on)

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
        if in_use in (None, self._name):
            return True
        if self._name in self._writer.snapshot.barred:
            progress.note(
                "this model was rejected or rolled back; `train --promote` overrules that"
            )
            return False
        if card.validation is None:
            return True
        backbone = read_card(self._models[in_use]).backbone
        backbone = self._backbone if backbone.identity == self._backbone.identity else backbone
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
