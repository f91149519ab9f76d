"""A model as a unit of the workspace: safetensors weights, references, and its card.

It holds a `Model` for images, which also matches texts with texts, and one for each kind of clip.
The `transition` method adds a model between `image` and `image_b`.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from pydantic import Field

from corpus.errors import InputError
from corpus.parquet import read_parquet, to_parquet
from corpus.records import Document, Kind
from corpus.settings import BackboneSettings, TrainSettings
from corpus.snapshots import Recipe
from corpus.units import Unit, Units
from modeling.curves import CURVES, Curves, to_events
from modeling.fine_tuned import FINE_TUNED, FineTuned
from modeling.items import Items
from modeling.metrics import Metrics
from modeling.model import Aggregator, Averages, Centres, Model, Transfer
from modeling.model_card import to_markdown
from modeling.parcels import receive
from modeling.scoring import Fusion
from modeling.terms import Idf
from modeling.transition import Transition
from modeling.weights import Backbone, find_again, unpack_fine_tuning

WEIGHTS = "weights.safetensors"
UNTRAINED = "untrained.safetensors"
IDF = "idf.safetensors"
CARD = "card.md"
FITTED_ON = "fitted_on.json"
REFERENCE_TEXTS = "reference_texts.parquet"
REFERENCE_IMAGES = "reference_images.parquet"


class Outcome(Document):
    """Of the training for one kind of media."""

    epoch: int
    """The one chosen on validation; 0 is the untrained model."""
    summary: str
    validation: Metrics | None
    untrained_validation: Metrics | None
    training_pairs: int = 0
    validation_pairs: int = 0


class Fitted(NamedTuple):
    model: Model
    untrained: Model
    """On the features of the backbone as it came."""
    outcome: Outcome
    keys: Collection[str]
    """The ids of the posts and the checksums of the media that it was fitted on."""
    curves: Curves = Curves()


class FittedTransition(NamedTuple):
    outcome: Outcome
    models: Mapping[str, Transition]
    """By their files. There are none if it could not be trained."""
    keys: Collection[str] = ()
    curves: Curves = Curves()


class Card(Outcome):
    """Its own outcome is that for images, but its summary tells of every kind."""

    backbone: Backbone
    settings: TrainSettings
    recipe: Recipe
    """Of its shards."""
    version: str
    posts: int
    pairs: int
    """Both of the whole corpus, as it then was."""
    clips: dict[Kind, Outcome] = Field(default_factory=dict)
    transition: Outcome | None = None

    @property
    def outcomes(self) -> dict[Kind, Outcome]:
        return {"image": self, **self.clips}

    def can_find(self, kind: Kind) -> bool:
        """Frames are images to the backbone, but only training ties sounds to texts."""
        if kind == "image_b":
            own = self.transition
            return bool(
                own and own.validation and (own.epoch or self.settings.extractor != "scratch")
            )
        return kind != "audio" or (kind in self.clips and self.clips[kind].epoch > 0)


def commit_model(
    models: Units,
    name: str,
    card: Card,
    fitted: Mapping[Kind, Fitted],
    fine_tuned: FineTuned | None = None,
    inherited: Collection[str] = (),
    transition: FittedTransition | None = None,
) -> None:
    """`inherited` is what the model that it started from was fitted on."""
    keys = {key for one in fitted.values() for key in one.keys}.union(inherited)
    keys.update(*(part.keys for part in (fine_tuned, transition) if part))
    files = {FITTED_ON: json.dumps(sorted(keys)).encode(), CARD: to_markdown(name, card).encode()}
    trainings = {str(kind): one.curves for kind, one in fitted.items()}
    if fine_tuned:
        trainings["fine_tuning"] = fine_tuned.curves
        files |= {FINE_TUNED: fine_tuned.weights} if fine_tuned.weights else {}
    if transition:
        trainings["image_b"] = transition.curves
        files |= {
            _prefix("image_b") + file: one.to_bytes() for file, one in transition.models.items()
        }
    if any(curves.loss for curves in trainings.values()):
        files[CURVES] = to_events(trainings)
    for kind, (model, untrained, *_) in fitted.items():
        own = {
            WEIGHTS: safetensors.numpy.save(dict(_tensors(model))),
            UNTRAINED: safetensors.numpy.save(dict(_tensors(untrained))),
            IDF: safetensors.numpy.save({"ids": model.idf.ids, "values": model.idf.values}),
        }
        for weights, one in {UNTRAINED: untrained, WEIGHTS: model}.items():
            texts, images = _reference_files(card, weights)
            own[texts] = to_parquet(one.reference_texts.to_table())
            own[images] = to_parquet(one.reference_images.to_table())
        files |= {_prefix(kind) + file: data for file, data in own.items()}
    models.commit(name, files, details=card.model_dump(mode="json"))


def read_card(unit: Unit) -> Card:
    return Card.model_validate(unit.manifest.details)


def backbone_of(unit: Unit, settings: BackboneSettings) -> Backbone:
    """Ready to load."""
    backbone = find_again(read_card(unit).backbone, settings)
    unpack_fine_tuning(backbone, lambda: unit.read(FINE_TUNED))
    receive(unit.store, backbone)
    return backbone


def was_fitted_on(unit: Unit, keys: set[str]) -> bool:
    return not keys.isdisjoint(fitted_on(unit))


def fitted_on(unit: Unit) -> list[str]:
    return list(json.loads(unit.read(FITTED_ON)))


def read_model(unit: Unit, weights: str = WEIGHTS, kind: Kind = "image") -> Model:
    """Videos that came after the training are served by the model for images."""
    card = read_card(unit)
    if kind != "image" and kind not in card.clips:
        if kind == "audio":
            raise InputError("the model was made before there was audio; run `tuwen run`")
        kind = "image"
    own = _prefix(kind)
    tensors = safetensors.numpy.load(unit.read(own + weights))

    def group(prefix: str) -> dict[str, Any]:
        return {
            key.removeprefix(f"{prefix}."): tensor if tensor.ndim else tensor.item()
            for key, tensor in tensors.items()
            if key.startswith(f"{prefix}.")
        }

    text, image = group("text_transfer"), group("image_transfer")
    texts, images = _reference_files(card, weights)
    return Model(
        idf=Idf(**safetensors.numpy.load(unit.read(own + IDF))),
        centres=Centres(**group("centres")),
        reference_texts=Items.from_table(read_parquet(unit, own + texts)),
        reference_images=Items.from_table(read_parquet(unit, own + images)),
        text_transfer=Transfer(**text) if text else None,
        image_transfer=Transfer(**image) if image else None,
        fusion=Fusion(**group("fusion")),
        averages=Averages(**group("averages")),
        aggregator=Aggregator(**learned) if (learned := group("aggregator")) else None,
        corrections=card.settings.corrections,
    )


def read_transition(unit: Unit, weights: str = WEIGHTS) -> Transition:
    return Transition.from_bytes(unit.read(_prefix("image_b") + weights))


def _reference_files(card: Card, weights: str) -> tuple[str, str]:
    """References are features, so the two models share them only if they share the backbone."""
    prefix = "untrained_" if weights == UNTRAINED and card.backbone.fine_tuning else ""
    return prefix + REFERENCE_TEXTS, prefix + REFERENCE_IMAGES


def _prefix(kind: Kind) -> str:
    return "" if kind == "image" else f"{kind}_"


def _tensors(model: Model) -> Iterator[tuple[str, Any]]:
    for prefix in (
        "centres",
        "text_transfer",
        "image_transfer",
        "fusion",
        "averages",
        "aggregator",
    ):
        if group := getattr(model, prefix):
            for name, value in group._asdict().items():
                if value is not None:
                    yield f"{prefix}.{name}", np.array(value, np.float32, order="C")
