"""`evaluate`: a model's recall on held-out posts, beside the untrained baseline."""

from collections.abc import Sequence

from corpus.errors import InputError
from corpus.records import Document
from corpus.units import Unit
from corpus.workspace import Workspace
from modeling.metrics import Metrics, measure
from modeling.model_unit import UNTRAINED, read_card, read_model
from modeling.pairs import Pairs, Splits


class Evaluation(Document):
    model: str
    posts: int
    dropped: int
    """Held-out posts that share an image or a near-identical text with training."""
    metrics: Metrics
    untrained: Metrics


def evaluate_test_split(model: Unit, workspace: Workspace, shards: Sequence[str]) -> Evaluation:
    card = read_card(model)
    _, pairs = Splits(workspace, shards).load(card.backbone, "test", card.settings.max_posts)
    if not pairs.entries:
        raise InputError(
            f"the test split has no image–text pairs ({pairs.dropped} dropped as reposts of "
            "training posts); give some with --pairs"
        )
    return _evaluate(model, pairs)


def evaluate_given_pairs(model: Unit, workspace: Workspace, shards: Sequence[str]) -> Evaluation:
    """On the posts marked as test, or on all of them if none is."""
    splits = Splits(workspace, shards)
    paired = [entry for entry in splits.entries if entry.pairs]
    marked = [entry for entry in paired if entry.is_split_given and entry.split == "test"]
    if not paired:
        raise InputError("--pairs: no row has both an image and a text")
    return _evaluate(model, splits.features(read_card(model).backbone, marked or paired))


def _evaluate(model: Unit, pairs: Pairs) -> Evaluation:
    return Evaluation(
        model=model.name,
        posts=len(pairs.entries),
        dropped=pairs.dropped,
        metrics=measure(read_model(model), pairs),
        untrained=measure(read_model(model, UNTRAINED), pairs),
    )
