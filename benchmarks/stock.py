"""The peer: the backbone as transformers' documentation runs it, in fp32."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import transformers

from corpus.machine import cores
from corpus.media import decode
from modeling.devices import best_device
from modeling.engine import Floats, normalise
from modeling.weights import Backbone, backbone_folder

BATCH_SIZE = 16


class Stock:
    def __init__(self, backbone: Backbone) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.set_num_threads(cores())
        folder = backbone_folder(backbone)
        self._model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).eval()
        self._model.to(best_device())
        self._processor = transformers.AutoProcessor.from_pretrained(folder)

    def files(self, files: Sequence[Path]) -> Floats:
        images = (decode(file.read_bytes()) for file in files)
        return self._encode(self._model.get_image_features, "images", images)

    def windows(self, text: str) -> list[str]:
        """Its stretches that fit the encoder."""
        tokenizer = self._processor.tokenizer
        ids = tokenizer(" ".join(text.split()), add_special_tokens=False)["input_ids"]
        return [tokenizer.decode(ids[start : start + 63]) for start in range(0, len(ids), 63)]

    def texts(self, texts: Sequence[str]) -> Floats:
        """Of the first 64 tokens."""
        lower = [text.lower() for text in texts]
        padding = {"padding": "max_length", "max_length": 64, "truncation": True}
        return self._encode(self._model.get_text_features, "text", lower, **padding)

    @torch.inference_mode()
    def _encode(
        self, tower: Callable[..., Any], kind: str, inputs: Iterable[Any], **options: object
    ) -> Floats:
        remaining = iter(inputs)
        batches = iter(lambda: list(islice(remaining, BATCH_SIZE)), [])
        tensors = (self._processor(**{kind: b}, return_tensors="pt", **options) for b in batches)
        outputs = [tower(**batch.to(best_device())).pooler_output for batch in tensors]
        return normalise(torch.cat(outputs).cpu().numpy())
