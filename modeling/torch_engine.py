"""Run any dual encoder that transformers loads, on the GPU when there is one."""

from collections.abc import Sequence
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
from modeling.engine import Floats, Ints, TokenLayout
from modeling.weights import Backbone, backbone_folder, fine_tuning_file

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
        self._device = device or best_device()
        self.name = f"torch on {self._device.type}"
        self.batch_size = 128 if self._device.type == "cuda" else 8
        model, self.tokenizer, self.image_processor = _load(folder)
        model.to(self._device).eval()
        # SigLIP was trained on lower-case text with its padding in view, and fails without.
        is_siglip = model.config.model_type.startswith("siglip")
        self.image_tower = ImageTower(model)
        self.text_tower = TextTower(model, uses_mask=not is_siglip)
        word, wrapped = self.tokenise("a"), self.tokenizer("a")["input_ids"]
        start = wrapped.index(word[0])
        self.layout = TokenLayout(
            prefix=wrapped[:start],
            suffix=wrapped[start + len(word) :],
            pad=self.tokenizer.pad_token_id or 0,
            length=min(MAX_TOKENS, model.config.text_config.max_position_embeddings),
            lower_case=is_siglip,
        )

    @classmethod
    def of(cls, backbone: Backbone, threads: int, device: torch.device | None = None) -> Self:
        engine = cls(backbone_folder(backbone), threads, device)
        if file := fine_tuning_file(backbone):
            weights = safetensors.torch.load_file(file)
            model = engine.image_tower.model
            if unknown := model.load_state_dict(weights, strict=False).unexpected_keys:
                raise ModelUnavailableError(
                    f"this version of transformers has no place for the fine-tuned {unknown[0]}"
                )
        return engine

    def tokenise(self, text: str) -> list[int]:
        encoded = self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return list(encoded["input_ids"])

    def encode_tokens(self, ids: Ints, mask: Ints) -> Floats:
        return self._run(self.text_tower, ids=torch.from_numpy(ids), mask=torch.from_numpy(mask))

    def encode_images(self, images: Sequence[Image.Image]) -> Floats:
        return self._run(self.image_tower, **self.pixels(images))

    def pixels(self, images: Sequence[Image.Image]) -> dict[str, torch.Tensor]:
        # One core resizes pictures far more slowly than a GPU encodes them.
        share = -(-len(images) // self._threads)
        groups = [list(images[at : at + share]) for at in range(0, len(images), share)]
        parts = list(self._pool.map(partial(self.image_processor, return_tensors="pt"), groups))
        return {
            name: torch.cat([part[name].to(self._device) for part in parts]) for name in parts[0]
        }

    def _run(self, tower: torch.nn.Module, **inputs: torch.Tensor) -> Floats:
        on_gpu = self._device.type == "cuda"
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=on_gpu):
            output = tower(**{name: value.to(self._device) for name, value in inputs.items()})
        vectors: Floats = output.float().cpu().numpy()
        return vectors


def _load(folder: Path) -> tuple[Any, Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, loading = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
        if not (hasattr(model, "get_image_features") and hasattr(model, "get_text_features")):
            raise ValueError(f"{type(model).__name__} is not an image–text dual encoder")
        if missing := sorted(loading["missing_keys"]):  # transformers would fill them at random
            raise ValueError(f"it has no weights for {missing[0]}")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # whichever library meets the bad file
        raise ModelUnavailableError(
            f"the backbone in {folder} does not load ({error}); check backbone.name"
        ) from None
    return model, tokenizer, processor
