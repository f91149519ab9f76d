"""The part of `train` that joins `image` and `image_b`."""

from corpus import progress
from corpus.settings import TrainSettings
from modeling.checkpoints import Checkpoints
from modeling.metrics import measure_ways
from modeling.model_unit import UNTRAINED, WEIGHTS, FittedTransition, Outcome
from modeling.obstacles import MIN_VALIDATION_POSTS
from modeling.pairs import MAX_HELD_OUT
from modeling.pixels import PICTURE_BANDS
from modeling.sides import Row, SideSource, matched
from modeling.transition import BandCounts, Transition


def train_transition(
    source: SideSource, settings: TrainSettings, checkpoints: Checkpoints
) -> FittedTransition:
    bands = source.usual_bands() if settings.extractor == "scratch" else {}
    rows = source.rows_of("train", bands)
    training, validation = matched(rows, settings.max_posts), _validation_rows(source, bands)
    if obstacle := _obstacle(training, validation, settings):
        summary = f"{obstacle}, so it cannot be searched"
        nothing = Outcome(epoch=0, summary=summary, validation=None, untrained_validation=None)
        return FittedTransition(nothing, {})
    if left_out := len(rows) - len(matched(rows)):
        progress.note(
            f"{left_out} training post(s) are left out of the transition: their class lacks one "
            "side, or their images have other band counts than most"
        )
    if settings.extractor == "backbone" and {*source.usual_bands().values()} != {PICTURE_BANDS}:
        progress.note('the backbone sees only pictures; train.extractor = "scratch" reads bands')
    from modeling.transition_learner import fit_transition

    sides = source.load(training, settings), source.load(validation, settings)
    start, best = fit_transition(*sides, settings, checkpoints)
    before, after = (f"{one.validation.mean_map:.1f}" for one in (start, best))
    outcome = Outcome(
        epoch=best.epoch,
        summary=f"training raised mAP on validation from {before} to {after}"
        if best.epoch
        else f"no epoch beat the untrained model's {before} mAP on validation",
        validation=best.validation,
        untrained_validation=start.validation,
        training_pairs=len(training),
        validation_pairs=len(validation),
    )
    keys = {key for row in training for key in (row.id, *row.checksums)}
    return FittedTransition(
        outcome, {WEIGHTS: best.model, UNTRAINED: start.model}, keys, best.curves
    )


def validation_map(source: SideSource, model: Transition, settings: TrainSettings) -> float:
    """Of an earlier model with its own settings; zero if it can read none of today's images."""
    rows = _validation_rows(source, model.bands)
    return measure_ways(source.load(rows, settings).directions(model)).mean_map if rows else 0


def _validation_rows(source: SideSource, bands: BandCounts) -> list[Row]:
    return matched(source.unseen(source.rows_of("val", bands)), MAX_HELD_OUT["val"])


def _obstacle(training: list[Row], validation: list[Row], settings: TrainSettings) -> str | None:
    if not training:
        return "no training post or class has both an image and an image_b"
    if len(training) < settings.min_posts:
        return f"{len(training)} training posts have a match, under train.min_posts"
    if len({row.group for row in training}) < 2:
        return "all training posts are of one class"
    if len(validation) < MIN_VALIDATION_POSTS:
        return f"under {MIN_VALIDATION_POSTS} posts with a match are in the val split"
    return None
