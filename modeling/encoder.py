"""Frozen features of images and of whole posts, from the fastest engine that applies."""

import platform
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import TypeVar

import numpy as np
from filelock import FileLock
from PIL import Image

from corpus import progress
from corpus.digests import digest
from corpus.errors import InputError
from corpus.machine import cache_folder, has_8_bit_products
from corpus.records import Text
from corpus.spelling import simplify
from modeling.engine import Engine, Floats, Window, normalise
from modeling.weights import Backbone, backbone_folder, fine_tuning_folder

VERSION = 3
MAX_WINDOWS = 16
TITLE_WEIGHT = 0.5
REFUSAL = "refusal.txt"

Input = TypeVar("Input")


class Encoder:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.in_use = Lock()
        """For threads that share it: an engine takes one batch at a time."""

    def images(self, images: Iterable[Image.Image]) -> Floats:
        return self._in_batches(self.engine.encode_images, images)

    def texts(self, texts: Sequence[Text]) -> Floats:
        """A text's vector is the weighted sum of its windows'."""
        weighted = list(map(self.windows_of, texts))
        windows = (window for own in weighted for _, window in own)
        encoded = iter(self._in_batches(self.engine.encode_windows, windows))
        sums = [np.sum([share * next(encoded) for share, _ in own], axis=0) for own in weighted]
        return normalise(np.stack(sums))

    def windows_of(self, text: Text) -> list[tuple[float, Window]]:
        """The tokens of each window of its title and of its body, with the window's weight."""
        parts = zip((TITLE_WEIGHT, 1), text, strict=True)
        cut = [(weight, self._windows(part)) for weight, part in parts if part.strip()]
        return [(weight / len(own), window) for weight, own in cut for window in own] or [(1, [])]

    def spelled(self, text: str) -> str:
        """As the engine is given it."""
        plain = " ".join(simplify(text).split())
        return plain.lower() if self.engine.layout.lower_case else plain

    def _windows(self, text: str) -> list[Window]:
        """Equal stretches that each fit the encoder; of a very long text, an even sample."""
        layout, tokens = self.engine.layout, self.engine.tokenise(self.spelled(text))
        count = max(1, -(-len(tokens) // layout.room))
        edges = [len(tokens) * number // count for number in range(count + 1)]
        kept = min(count, MAX_WINDOWS)
        chosen = (number * count // kept for number in range(kept))
        return [tokens[edges[number] : edges[number + 1]] for number in chosen]

    def _in_batches(
        self, encode: Callable[[list[Input]], Floats], inputs: Iterable[Input]
    ) -> Floats:
        remaining = iter(inputs)
        batches = iter(lambda: list(islice(remaining, self.engine.batch_size)), [])
        return normalise(np.concatenate([encode(batch) for batch in batches]))


@lru_cache(maxsize=2)
def load_encoder(backbone: Backbone, engine: str, threads: int) -> Encoder:
    if converted := tuned_folder(backbone, engine):
        from modeling.openvino_engine import OpenVinoEngine

        return Encoder(OpenVinoEngine(converted, threads))
    from modeling.torch_engine import TorchEngine

    return Encoder(TorchEngine.of(backbone, threads))


def tuned_folder(backbone: Backbone, engine: str) -> Path | None:
    """The backbone converted for OpenVINO, once per machine; None where torch is to run it."""
    if engine == "torch" or uses_gpu(engine):
        return None
    processor = platform.machine(), has_8_bit_products()
    name = digest(backbone.fingerprint, VERSION, version("openvino"), *processor)
    folder = (fine_tuning_folder(backbone) or cache_folder("openvino")) / name
    if not folder.exists():
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                _convert(backbone, folder)
    if not (folder / REFUSAL).exists():
        return folder
    if engine == "openvino":
        raise InputError(
            f"{backbone.name} cannot run on OpenVINO: {(folder / REFUSAL).read_text('utf-8')}; "
            "leave backbone.engine at auto"
        )
    return None


@cache
def uses_gpu(engine: str) -> bool:
    # Asking torch takes seconds, so it is asked only where a driver is installed.
    if engine == "openvino" or not (shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()):
        return False
    from modeling.devices import best_device

    return best_device().type == "cuda"


def _convert(backbone: Backbone, folder: Path) -> None:
    from modeling.conversion import convert

    backbone_folder(backbone)  # a download has a progress bar of its own
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    with progress.bar("tune the backbone for this CPU (once)"):
        refusal = convert(backbone, draft)
    if refusal:
        progress.note(f"{backbone.name} stays on torch: {refusal}")
        shutil.rmtree(draft)
        draft.mkdir()
        (draft / REFUSAL).write_text(refusal, "utf-8")
    draft.rename(folder)
