"""The model that `train.start_from` names."""

from collections.abc import Collection
from dataclasses import replace

from corpus.errors import InputError
from corpus.records import Kind
from corpus.settings import TrainSettings
from corpus.units import Units, find_by_prefix
from modeling.fine_tuned import FINE_TUNED, FineTuned
from modeling.model import Aggregator, Model
from modeling.model_unit import fitted_on, read_card, read_model
from modeling.weights import Backbone


class Earlier:
    """With no `start_from`, it has nothing to hand on."""

    def __init__(
        self, models: Units, backbone: Backbone, settings: TrainSettings, flagged: Collection[str]
    ) -> None:
        self.fine_tuned = FineTuned()
        self.fitted_on: list[str] = []
        self._trained: dict[Kind, Model] = {}
        if settings.start_from is None:
            return
        name = find_by_prefix(models.committed(), settings.start_from, "train.start_from", "model")
        if name in flagged:
            raise InputError(
                "train.start_from: that model was fitted on something that has been forgotten "
                "since, and would hand it on; train without that setting"
            )
        unit = models[name]
        card = read_card(unit)
        if card.backbone.identity != backbone.identity:
            raise InputError(f"train.start_from: that model's backbone is {card.backbone.name}")
        if (size := card.settings.hidden_size) != settings.hidden_size:
            raise InputError(f"train.start_from: that model has train.hidden_size = {size}")
        if card.backbone.fine_tuning:
            self.fine_tuned = FineTuned(unit.read(FINE_TUNED))
        self.fitted_on = fitted_on(unit)
        ears = {one.audio and one.audio.identity for one in (card.backbone, backbone)}
        self._trained = {
            kind: read_model(unit, kind=kind)
            for kind, outcome in card.outcomes.items()
            if outcome.epoch
        }
        if len(ears) > 1:  # what it learned of sound holds only for its own audio encoder
            self._trained.pop("audio", None)
            if (video := self._trained.get("video")) and video.aggregator:
                deaf = Aggregator(video.aggregator.attention)
                self._trained["video"] = replace(video, aggregator=deaf)

    def model(self, kind: Kind, fine_tuned: FineTuned) -> Model | None:
        """Its transfer modules fit only the features that they were trained on."""
        return self._trained.get(kind) if fine_tuned.weights == self.fine_tuned.weights else None
