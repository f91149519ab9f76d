"""The job that encodes augmented views, and runs the experts, for the training pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from PIL import Image

from corpus.media import decode
from corpus.records import Text
from corpus.workspace import Workspace
from modeling.augmentation import augment_image, augment_sound, augment_text, random_for
from modeling.encoder import uses_gpu
from modeling.engine import Floats
from modeling.features import inputs_of
from modeling.variants import Opinion, Variant, View
from modeling.weights import Backbone
from pipelines.caching import CacheTask, fill
from pipelines.features import Encode, EncodeSounds, FeatureTask
from pipelines.runner import Runner


@dataclass(frozen=True)
class EncodeView(Encode):
    view: View

    def text_for(self, key: str, text: Text) -> Text:
        return augment_text(text, random_for(key, self.view.number), self.view.synonyms)

    def picture_for(self, key: str, jpeg: bytes) -> Image.Image:
        return augment_image(super().picture_for(key, jpeg), random_for(key, self.view.number))


@dataclass(frozen=True)
class EncodeSoundView(EncodeSounds):
    view: View

    def sound_for(self, key: str, wav: bytes) -> Floats:
        return augment_sound(super().sound_for(key, wav), random_for(key, self.view.number))


@dataclass(frozen=True)
class AskExpert(FeatureTask):
    opinion: Opinion

    @property
    def weights(self) -> Backbone:
        return self.opinion.expert

    def ready_this_machine(self) -> bool:
        return uses_gpu("torch")

    def encode(self, keys: list[str], threads: int) -> Floats:
        inputs: list[Any]
        if self.opinion.modality == "text":
            inputs = list(map(inputs_of(self.shard()).texts.__getitem__, keys))
        else:
            inputs = list(map(decode, map(self.shard().read_members(keys).__getitem__, keys)))
        return self._expert(threads)(inputs)

    def encode_harmless(self, threads: int) -> None:
        self._expert(threads)  # which tries itself as it loads

    def _expert(self, threads: int) -> Callable[[list[Any]], Floats]:
        from modeling.experts import load_expert

        return load_expert(self.opinion.expert, self.opinion.modality == "text", threads).encode


def encode_variant(
    workspace: Workspace,
    runner: Runner,
    engine: str,
    variant: Variant,
    keys: Mapping[str, Sequence[str]],
) -> dict[str, str]:
    """`keys` are grouped by shard. Returns the cache unit of each."""
    make_task = partial(_task_for(variant, engine), workspace=workspace)
    what = f"view {variant.number + 1}" if isinstance(variant, View) else "expert"
    cache, label = variant.cache(workspace.store), f"encode: {variant.modality} {what}"
    filled = fill(runner, label, cache, list(keys), keys.__getitem__, make_task)
    return cache.locate(chain(*keys.values()), set(chain(*filled.holders.values())))


def _task_for(variant: Variant, engine: str) -> Callable[..., CacheTask]:
    if isinstance(variant, Opinion):
        return partial(AskExpert, opinion=variant)
    if variant.modality == "audio":
        assert variant.backbone.audio
        return partial(EncodeSoundView, audio=variant.backbone.audio, view=variant)
    return partial(EncodeView, backbone=variant.backbone, engine=engine, view=variant)
