"""Whether there are pairs enough to train on."""

from corpus.records import Kind
from corpus.settings import TrainSettings
from modeling.pairs import Pairs, Splits

MIN_VALIDATION_POSTS = 5


def obstacle_to_training(
    splits: Splits, kind: Kind, pairs: Pairs, validation: Pairs, settings: TrainSettings
) -> str | None:
    if not any(entry.positives for entry in splits.by_kind[kind]):
        return f"there are no {kind}–text pairs"
    return shortage(pairs, validation, settings)


def shortage(pairs: Pairs, validation: Pairs, settings: TrainSettings) -> str | None:
    posts = sum(entry.split == "train" and entry.positives > 0 for entry in pairs.entries)
    if posts < settings.min_posts:
        return f"{posts} training posts have pairs, under train.min_posts"
    if len(validation.entries) < MIN_VALIDATION_POSTS:
        return f"under {MIN_VALIDATION_POSTS} posts with pairs are in the val split"
    return None
