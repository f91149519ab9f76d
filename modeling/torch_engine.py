"""Run any dual encoder that transformers loads, on the GPU when there is one."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
import transformers
from PIL import Image

from corpus.errors import ModelUnavailableError
from modeling.devices import best_device
from modeling.engine import Floats, TokenLayout, Window
from modeling.pretrained import load_pretrained
from modeling.weights import WORD_MODEL_RECORD, Backbone, backbone_folder, fine_tuning_file
from modeling.word_layer import LAYER, WordLayer, words_of

# Dual encoders are trained on captions, whatever length their position table allows.
MAX_TOKENS = 64


class ImageTower(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: torch.Tensor, **more: torch.Tensor) -> Any:
        return self.model.get_image_features(pixel_values=pixel_values, **more).pooler_output


class TextTower(torch.nn.Module):
    def __init__(self, model: Any, uses_mask: bool) -> None:
        super().__init__()
        self.model = model
        self.uses_mask = uses_mask

    def forward(self, ids: torch.Tensor, mask: torch.Tensor | None = None) -> Any:
        mask = mask if self.uses_mask else None
        return self.model.get_text_features(input_ids=ids, attention_mask=mask).pooler_output


class TorchEngine:
    def __init__(self, folder: Path, threads: int, device: torch.device | None = None) -> None:
        torch.set_num_threads(threads)
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads)
        self.device = device or best_device()
        self.name = f"torch on {self.device.type}"
        self.batch_size = 128 if self.device.type == "cuda" else 8
        model, self.tokenizer, self.image_processor = _load(folder)
        self.model = model.to(self.device).eval()
        self.word_layer: WordLayer | None = None
        # SigLIP was trained on lower-case text with its padding in view, and fails without.
        self.is_siglip = model.config.model_type.startswith("siglip")
        self.image_tower = ImageTower(model)
        self.text_tower = TextTower(model, uses_mask=not self.is_siglip)
        word, wrapped = self.pieces("a"), self.tokenizer("a")["input_ids"]
        self._any_token, start = word[0], wrapped.index(word[0])
        self.layout = TokenLayout(
            prefix=wrapped[:start],
            suffix=wrapped[start + len(word) :],
            pad=self.tokenizer.pad_token_id or 0,
            length=min(MAX_TOKENS, model.config.text_config.max_position_embeddings),
            lower_case=self.is_siglip,
        )

    @classmethod
    def of(cls, backbone: Backbone, threads: int, device: torch.device | None = None) -> Self:
        engine = cls(backbone_folder(backbone), threads, device)
        if file := fine_tuning_file(backbone):
            engine.load(safetensors.torch.load_file(file))
        return engine

    def load(self, weights: Mapping[str, torch.Tensor]) -> None:
        """Some in place of its own, and perhaps a linear embedding layer."""
        if WORD_MODEL_RECORD in weights:
            self.word_layer = WordLayer(weights, self.device)
            self.model.add_module(LAYER, self.word_layer)
        if unknown := self.model.load_state_dict(weights, strict=False).unexpected_keys:
            raise ModelUnavailableError(
                f"this version of transformers has no place for the fine-tuned {unknown[0]}"
            )

    @property
    def token_table(self) -> Any:
        return self.model.text_model.get_input_embeddings()

    def pieces(self, text: str) -> list[int]:
        encoded = self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return list(encoded["input_ids"])

    def tokenise(self, text: str) -> Window:
        return words_of(text) if self.word_layer else self.pieces(text)

    def encode_windows(self, windows: Sequence[Window]) -> Floats:
        return self._infer(self.run_windows, windows)

    def encode_images(self, images: Sequence[Image.Image]) -> Floats:
        return self._infer(self.run_pixels, self.pixels(images))

    def run_windows(self, windows: Sequence[Window]) -> torch.Tensor:
        if self.word_layer is None:
            return self._run_tokens(windows)
        words = [word for window in windows for word in window]
        with self.word_layer.standing_in(self.token_table, self._any_token, words):
            return self._run_tokens([[self._any_token] * len(window) for window in windows])

    def run_pixels(self, pixels: Mapping[str, torch.Tensor]) -> torch.Tensor:
        moved = {name: value.to(self.device) for name, value in pixels.items()}
        vectors: torch.Tensor = self.image_tower(**moved)
        return vectors

    def pixels(self, images: Sequence[Image.Image]) -> dict[str, torch.Tensor]:
        # One core resizes pictures far more slowly than a GPU encodes them.
        share = -(-len(images) // self._threads)
        groups = [list(images[at : at + share]) for at in range(0, len(images), share)]
        parts = list(self._pool.map(partial(self.image_processor, return_tensors="pt"), groups))
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def _run_tokens(self, windows: Sequence[Window]) -> torch.Tensor:
        packed = (torch.from_numpy(one).to(self.device) for one in self.layout.pack(windows))
        vectors: torch.Tensor = self.text_tower(*packed)
        return vectors

    def _infer(self, run: Callable[[Any], torch.Tensor], inputs: Any) -> Floats:
        on_gpu = self.device.type == "cuda"
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=on_gpu):
            return run(inputs).float().cpu().numpy()


def _load(folder: Path) -> tuple[Any, Any, Any]:
    try:
        model = load_pretrained(folder)
        if not (hasattr(model, "get_image_features") and hasattr(model, "get_text_features")):
            raise ValueError(f"{type(model).__name__} is not an image–text dual encoder")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # whichever library meets the bad file
        raise ModelUnavailableError(
            f"the backbone in {folder} does not load ({error}); check backbone.name"
        ) from None
    return model, tokenizer, processor
