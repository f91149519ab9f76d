"""Whether a run trains: with no model, with changed settings, or once the corpus has grown."""

from collections.abc import Sequence
from typing import NamedTuple

from corpus.digests import digest
from corpus.posts import current_rows
from corpus.settings import Settings
from corpus.snapshots import Recipe, Snapshot, describe_changes
from corpus.units import Units
from corpus.workspace import Workspace
from modeling import encoder
from modeling.model_unit import read_card
from modeling.weights import find_backbone

VERSION = digest(1, encoder.VERSION)


class Size(NamedTuple):
    posts: int
    pairs: int


def corpus_size(units: Units, names: Sequence[str]) -> Size:
    """Of batches or of shards."""
    pairs = [row["pairs"] for row in current_rows(units, names, "pairs")]
    return Size(len(pairs), sum(pairs))


def reasons_to_train(
    workspace: Workspace, snapshot: Snapshot, wanted: Settings, recipe: Recipe, size: Size
) -> list[str]:
    """`recipe` and `size` are those of the shards that it would train on."""
    if not size.posts:
        return []
    if snapshot.trained is None:
        return ["there is no model"]
    last = read_card(workspace.models[snapshot.trained])
    backbone, settings = find_backbone(wanted.backbone), wanted.train
    reasons = describe_changes("train", last.settings.shaping, settings.shaping)
    reasons += recipe.changes_since(last.recipe)
    reasons += ["the backbone changed"] * (backbone.identity != last.backbone.identity)
    reasons += ["tuwen's training changed"] * (last.version != VERSION)
    what, now, then = (
        ("pairs", size.pairs, last.pairs) if size.pairs else ("posts", size.posts, last.posts)
    )
    if now > then and now - then >= then * settings.retrain_growth:
        reasons.append(f"the {what} have grown from {then} to {now}")
    return reasons
