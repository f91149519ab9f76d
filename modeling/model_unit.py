"""A model as a unit of the workspace: safetensors weights, references, and its card."""

import json
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import safetensors.numpy

from corpus.parquet import read_parquet, to_parquet
from corpus.records import Document
from corpus.settings import BackboneSettings, TrainSettings
from corpus.snapshots import Recipe
from corpus.units import Unit, Units
from modeling.items import Items
from modeling.metrics import Metrics
from modeling.model import Averages, Centres, Model, Transfer
from modeling.scoring import Fusion
from modeling.terms import Idf
from modeling.weights import Backbone, find_again

WEIGHTS = "weights.safetensors"
UNTRAINED = "untrained.safetensors"
IDF = "idf.safetensors"
FITTED_ON = "fitted_on.json"
REFERENCE_TEXTS = "reference_texts.parquet"
REFERENCE_IMAGES = "reference_images.parquet"


class Card(Document):
    backbone: Backbone
    settings: TrainSettings
    recipe: Recipe
    """Of its shards."""
    version: str
    posts: int
    pairs: int
    """Both of the whole corpus, as it then was."""
    epoch: int
    """The one chosen on validation; 0 is the untrained model."""
    summary: str
    validation: Metrics | None
    untrained_validation: Metrics | None


def commit_model(
    models: Units, name: str, card: Card, model: Model, untrained: Model, fitted_on: Collection[str]
) -> None:
    """`fitted_on` holds the ids of posts and the checksums of images."""
    files = {
        FITTED_ON: json.dumps(sorted(fitted_on)).encode(),
        WEIGHTS: safetensors.numpy.save(dict(_tensors(model))),
        UNTRAINED: safetensors.numpy.save(dict(_tensors(untrained))),
        IDF: safetensors.numpy.save({"ids": model.idf.ids, "values": model.idf.values}),
        REFERENCE_TEXTS: to_parquet(model.reference_texts.to_table()),
        REFERENCE_IMAGES: to_parquet(model.reference_images.to_table()),
    }
    models.commit(name, files, details=card.model_dump(mode="json"))


def read_card(unit: Unit) -> Card:
    return Card.model_validate(unit.manifest.details)


def backbone_of(unit: Unit, settings: BackboneSettings) -> Backbone:
    return find_again(read_card(unit).backbone, settings)


def was_fitted_on(unit: Unit, keys: set[str]) -> bool:
    return not keys.isdisjoint(json.loads(unit.read(FITTED_ON)))


def read_model(unit: Unit, weights: str = WEIGHTS) -> Model:
    tensors = safetensors.numpy.load(unit.read(weights))

    def group(prefix: str) -> dict[str, Any]:
        return {
            key.removeprefix(f"{prefix}."): tensor if tensor.ndim else tensor.item()
            for key, tensor in tensors.items()
            if key.startswith(f"{prefix}.")
        }

    text, image = group("text_transfer"), group("image_transfer")
    return Model(
        idf=Idf(**safetensors.numpy.load(unit.read(IDF))),
        centres=Centres(**group("centres")),
        reference_texts=Items.from_table(read_parquet(unit, REFERENCE_TEXTS)),
        reference_images=Items.from_table(read_parquet(unit, REFERENCE_IMAGES)),
        text_transfer=Transfer(**text) if text else None,
        image_transfer=Transfer(**image) if image else None,
        fusion=Fusion(**group("fusion")),
        averages=Averages(**group("averages")),
    )


def _tensors(model: Model) -> Iterator[tuple[str, Any]]:
    for prefix in ("centres", "text_transfer", "image_transfer", "fusion", "averages"):
        if group := getattr(model, prefix):
            for name, value in group._asdict().items():
                yield f"{prefix}.{name}", np.array(value, np.float32, order="C")
