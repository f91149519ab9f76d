"""Frozen models of one modality, which tell `soft-margin` how alike two texts or images are."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from corpus.errors import ModelUnavailableError
from corpus.records import Text
from corpus.spelling import simplify
from modeling.devices import best_device
from modeling.engine import Floats, normalise
from modeling.pretrained import load_pretrained
from modeling.weights import IMAGE_EXPERT, TEXT_EXPERT, Backbone, expert_folder

MAX_TOKENS = 128
AT_ONCE = 16


class Expert:
    def __init__(self, weights: Backbone, of_texts: bool, threads: int) -> None:
        torch.set_num_threads(threads)
        setting = TEXT_EXPERT if of_texts else IMAGE_EXPERT
        folder = expert_folder(weights, setting)
        reader = transformers.AutoTokenizer if of_texts else transformers.AutoImageProcessor
        self._of_texts = of_texts
        try:
            model = load_pretrained(folder, unused="pooler")
            if model.main_input_name != ("input_ids" if of_texts else "pixel_values"):
                raise ValueError(f"it is a {type(model).__name__}")
            self._model = model.to(best_device()).eval()
            self._read = reader.from_pretrained(folder, trust_remote_code=False)
            self.encode([Text("", "a") if of_texts else Image.new("RGB", (32, 32))])
        except Exception as error:  # whichever library meets the wrong model
            raise ModelUnavailableError(
                f"{setting}: {weights.name} does not run as a model of "
                f"{'texts' if of_texts else 'images'} alone ({error})"
            ) from None

    @torch.inference_mode()
    def encode(self, inputs: Sequence[Any]) -> Floats:
        pool = self._texts if self._of_texts else self._images
        parts = (pool(inputs[at : at + AT_ONCE]) for at in range(0, len(inputs), AT_ONCE))
        return normalise(np.concatenate([part.cpu().numpy() for part in parts]))

    def _texts(self, texts: Sequence[Text]) -> Any:
        """The sum over its tokens, whose direction is that of sentence-transformers' mean."""
        tokens = self._read(
            [simplify(" ".join(text).strip()) for text in texts],
            padding=True,
            truncation=True,
            max_length=min(MAX_TOKENS, self._model.config.max_position_embeddings),
            return_tensors="pt",
        ).to(self._model.device)
        states = self._model(**tokens).last_hidden_state
        return (states * tokens["attention_mask"][..., None]).sum(dim=1)

    def _images(self, images: Sequence[Image.Image]) -> Any:
        """A transformer's class token, or the mean of a convolutional network's last map."""
        pixels = self._read(list(images), return_tensors="pt").to(self._model.device)
        states = self._model(**pixels).last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))


load_expert = lru_cache(maxsize=1)(Expert)
