"""The `train` step: have the model made, and pass it through the gate."""

from collections.abc import Callable

from corpus import progress
from corpus.errors import InputError, ModelUnavailableError
from corpus.records import CLIPS
from corpus.settings import BackboneSettings
from corpus.snapshots import Snapshot
from corpus.units import Tally, Units
from corpus.workspace import Writer
from modeling.checkpoints import drop_checkpoints
from modeling.fitting import Fitting
from modeling.metrics import measure
from modeling.model_unit import (
    Card,
    backbone_of,
    read_card,
    read_model,
    read_transition,
)
from modeling.sides import SideSource
from modeling.transition_stage import validation_map
from modeling.weights import audio_encoder_folder, backbone_folder


def train(writer: Writer, fitting: Fitting, make: Callable[[], Tally], promote: bool) -> Tally:
    """`make` commits the fitting's model. With `promote`, it is accepted whatever the gate says."""
    snapshot, models, name = writer.snapshot, writer.workspace.models, fitting.name
    tally = Tally(reused=1)
    if name not in models:
        if not fitting.splits.posts:
            raise InputError(
                "no post has a text or a readable image that is not held; see `tuwen status`"
            )
        tally = make() + Tally(made=1, posts=fitting.splits.posts)
    drop_checkpoints(models.store)
    card = read_card(models[name])
    if snapshot.trained != name:
        progress.note(card.summary)
    if promote or _passes_gate(fitting, card, snapshot, models):
        barred = tuple(other for other in snapshot.barred if other != name)
        writer.publish(trained=name, accepted=name, barred=barred)
    else:
        writer.publish(trained=name, barred=tuple(sorted({*snapshot.barred, name})))
    return tally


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


def _passes_gate(fitting: Fitting, card: Card, snapshot: Snapshot, models: Units) -> bool:
    """For no kind worse than the untrained model or the one in use. A first model passes."""
    in_use, shortfall = snapshot.accepted, _shortfall(card)
    if shortfall and in_use is None:
        progress.note(f"{shortfall}; it is accepted only because there is no other")
    if in_use in (None, fitting.name):
        return True
    if fitting.name in snapshot.barred:
        progress.note("this model was rejected or rolled back; `train --promote` overrules that")
        return False
    if shortfall:
        progress.note(f"{shortfall}, so the model in use stays")
        return False
    old = read_card(models[in_use])
    reached = {
        kind: outcome.validation.mean_recall
        for kind, outcome in card.outcomes.items()
        if outcome.validation and old.can_find(kind)
    }
    transition = card.transition if old.can_find("image_b") else None
    if not (reached or transition):
        return True
    backbone = backbone_of(models[in_use], BackboneSettings(name=fitting.backbone.name))
    audio = old.backbone.audio if reached.keys() & set(CLIPS) else None
    if audio and fitting.backbone.audio and audio.identity == fitting.backbone.audio.identity:
        audio = fitting.backbone.audio
    backbone = backbone.model_copy(update={"audio": audio})
    try:
        backbone_folder(backbone)
        if audio:
            audio_encoder_folder(audio)
    except ModelUnavailableError:
        return True  # it could not embed another post anyway
    fitting.encode(backbone)
    for kind, recall in reached.items():
        _, validation = fitting.splits.load(backbone, "val", fitting.settings.max_posts, kind)
        bar = measure(read_model(models[in_use], kind=kind), validation).mean_recall
        if recall < bar:
            what = "" if kind == "image" else f" for {kind}"
            progress.note(f"the model in use reaches {bar:.1f} on validation{what}, so it stays")
            return False
    if transition:
        bar = validation_map(
            SideSource(models.store, fitting.splits, backbone),
            read_transition(models[in_use]),
            old.settings,
        )
        if (transition.validation.mean_map if transition.validation else 0) < bar:
            progress.note(f"the model in use reaches {bar:.1f} mAP for image_b, so it stays")
            return False
    return True
