"""Whether a run trains: with no model, with changed settings, or once the corpus has grown."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from corpus.digests import digest
from corpus.posts import current_columns
from corpus.records import CLIPS, Kind
from corpus.settings import Settings
from corpus.snapshots import Recipe, Snapshot, describe_changes
from corpus.surveys import clip_kinds, posts_with_sound_tracks
from corpus.units import Units
from corpus.workspace import Workspace
from modeling import encoder
from modeling.model_unit import read_card
from modeling.weights import Backbone, find_audio_encoder, find_backbone

VERSION = digest(1, encoder.VERSION)


class Size(NamedTuple):
    posts: int
    pairs: int


def corpus_size(units: Units, names: Sequence[str]) -> Size:
    """Of batches or of shards."""
    posts = pairs = 0
    for _, own in current_columns(units, names, "pairs"):
        posts, pairs = posts + len(own["id"]), pairs + sum(own["pairs"])
    return Size(posts, pairs)


def backbone_for(settings: Settings, shards: Units, names: Sequence[str]) -> Backbone:
    """The audio encoder is looked for only with audio, or sound tracks enough to train on."""
    has_tracks = posts_with_sound_tracks(shards, names) >= settings.train.min_posts
    return _backbone(settings, hears=has_tracks or "audio" in clip_kinds(shards, names))


def _backbone(settings: Settings, hears: bool) -> Backbone:
    audio = find_audio_encoder(settings.media) if hears else None
    return find_backbone(settings.backbone).model_copy(update={"audio": audio})


def reasons_to_train(
    workspace: Workspace,
    snapshot: Snapshot,
    wanted: Settings,
    recipe: Recipe,
    size: Size,
    clips: Collection[Kind],
) -> list[str]:
    """`recipe`, `size` and `clips` are those of the shards that it would train on."""
    if not size.posts:
        return []
    if snapshot.trained is None:
        return ["there is no model"]
    last = read_card(workspace.models[snapshot.trained])
    hears = "audio" in clips or ("video" in clips and last.backbone.audio is not None)
    backbone, settings = _backbone(wanted, hears), wanted.train
    # Having started from another model is no reason to start again without it.
    asked = settings.shaping | {"start_from": settings.start_from or last.settings.start_from}
    reasons = describe_changes("train", last.settings.shaping, asked)
    reasons += recipe.changes_since(last.recipe)
    reasons += ["the backbone changed"] * (backbone.identity != last.backbone.identity)
    if backbone.audio and last.backbone.audio:
        is_other = backbone.audio.identity != last.backbone.audio.identity
        reasons += ["the audio encoder changed"] * is_other
    new_kinds = set(CLIPS).intersection(clips) - last.clips.keys()
    reasons += [f"there is {kind} now" for kind in sorted(new_kinds)]
    reasons += ["tuwen's training changed"] * (last.version != VERSION)
    if settings.method == "transition" and size.posts > last.posts:
        is_untried = not (last.transition and last.transition.validation)
        reasons += ["image_b had too few matches, and there are new posts"] * is_untried
    # What these train on, such as an image that has only a label, need not count as a pair.
    by_posts = not size.pairs or settings.method == "transition" or settings.fine_tune_on != "pairs"
    growth = [("pairs", size.pairs, last.pairs)] + [("posts", size.posts, last.posts)] * by_posts
    return reasons + [
        f"the {what} have grown from {then} to {now}"
        for what, now, then in growth
        if now > then and now - then >= then * settings.retrain_growth
    ]
