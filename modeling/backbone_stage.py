"""Choose what the backbone is fine-tuned on."""

from corpus.settings import TrainSettings
from modeling.alike_pairs import alike_pairs, distinct
from modeling.checkpoints import Checkpoints
from modeling.fine_tuned import FineTuned
from modeling.obstacles import shortage
from modeling.pairs import Splits
from modeling.variants import VariantSource


def tune_backbone(
    source: VariantSource, splits: Splits, settings: TrainSettings, checkpoints: Checkpoints
) -> FineTuned:
    """On pairs of one modality if asked; else on the images, or failing those on the videos."""
    from modeling.fine_tuning import fine_tune, fitted_layer_alone

    backbone, most = source.backbone, settings.max_posts
    if (alike := settings.fine_tune_on) != "pairs":
        both = splits.load(backbone, "val", most, has_pair=lambda e: len(distinct(e, alike)) > 1)
        pairs, validation = (alike_pairs(one, alike) for one in both)
        if lack := shortage(pairs, validation, settings):
            return FineTuned(summary=f"too few posts have two {alike} to fine-tune on ({lack})")
        tuned = fine_tune(source, "image", pairs, validation, settings, checkpoints)
        return tuned._replace(keys=both[0].keys)
    for kind in (kind for kind in splits.by_kind if kind in ("image", "video")):
        pairs, validation = splits.load(backbone, "val", most, kind)
        if not shortage(pairs, validation, settings):
            return fine_tune(source, kind, pairs.paired(), validation, settings, checkpoints)
    if settings.fine_tune == "embedding":
        return fitted_layer_alone(source, splits.load(backbone, "val", most)[0])
    return FineTuned(summary="too few pairs with images or videos to fine-tune the backbone")
