"""Choose what the backbone is fine-tuned on."""

from corpus.errors import InputError
from corpus.settings import TrainSettings
from modeling.checkpoints import Checkpoints
from modeling.fine_tuned import FineTuned
from modeling.obstacles import shortage
from modeling.pairs import Splits
from modeling.variants import VariantSource


def tune_backbone(
    source: VariantSource, splits: Splits, settings: TrainSettings, checkpoints: Checkpoints
) -> FineTuned:
    """On the images, or else on the videos. Sounds have an encoder of their own."""
    if settings.fine_tune == "embedding" or settings.fine_tune_on != "pairs":
        raise InputError("only `lora` and `full` on `pairs` can fine-tune the backbone")
    for kind in (kind for kind in splits.by_kind if kind in ("image", "video")):
        pairs, validation = splits.load(source.backbone, "val", settings.max_posts, kind)
        if not shortage(pairs, validation, settings):
            from modeling.fine_tuning import fine_tune

            return fine_tune(source, kind, pairs.paired(), validation, settings, checkpoints)
    return FineTuned(summary="too few pairs with images or videos to fine-tune the backbone")
