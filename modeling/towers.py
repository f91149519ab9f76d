"""The backbone with gradients, for batches far larger than its activations would allow.

Gradient caching: encode the batch chunk by chunk without gradients, take the loss's gradient with
respect to the vectors, then encode each chunk again and push its part of that gradient through.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import peft
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from corpus.errors import InputError
from corpus.records import Text
from corpus.settings import TrainSettings
from modeling import ranks
from modeling.devices import in_bf16
from modeling.encoder import Encoder
from modeling.torch_engine import TorchEngine
from modeling.weights import Backbone

LORA_TARGETS = ["q_proj", "v_proj", "query", "value"]
READERS = 8

Picture = Callable[[], Image.Image]
"""Read when needed, and the same each time, so that no more than a chunk is ever in memory."""


class Towers:
    def __init__(self, backbone: Backbone, settings: TrainSettings, device: torch.device) -> None:
        self._engine = TorchEngine.of(backbone, torch.get_num_threads(), device)
        self.encoder = Encoder(self._engine)
        # It stays in evaluation mode: with dropout, the two passes would differ.
        self.model: Any = self._engine.image_tower.model
        if settings.fine_tune == "lora":
            rank = settings.lora_rank
            config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=LORA_TARGETS)
            try:
                peft.inject_adapter_in_model(config, self.model).eval()
            except ValueError:
                raise InputError(
                    f"{backbone.name} has no attention layers that LoRA knows; "
                    'set train.fine_tune to "full"'
                ) from None
        self._device = device
        self._chunk_size = settings.chunk_size
        self._readers = ThreadPoolExecutor(READERS)
        self._pending: list[tuple[Callable[[Any], Tensor], Sequence[Any], Tensor]] = []

    def texts(self, texts: Sequence[Text], width: int) -> Tensor:
        """As `Encoder.texts`: the title's vector plus the mean of the body's windows."""
        windows = [
            (row, 1 / len(part), window)
            for row, text in enumerate(texts)
            for part in self.encoder.windows_of(text)
            for window in part
        ]
        rows, shares, tokens = zip(*windows, strict=True)
        vectors = self._cached(self._encode_tokens, tokens, width)
        weighted = vectors * vectors.new_tensor(shares)[:, None]
        owners = torch.tensor(rows, device=self._device)
        return functional.normalize(
            vectors.new_zeros(len(texts), width).index_add(0, owners, weighted)
        )

    def images(self, pictures: Sequence[Picture], width: int) -> Tensor:
        return self._cached(self._encode_pictures, pictures, width)

    def pixels(self, pictures: Sequence[Picture]) -> dict[str, Tensor]:
        return self._engine.pixels(list(self._readers.map(lambda read: read(), pictures)))

    def backward(self) -> None:
        """Call it after the loss's own `backward`, which stops at the vectors."""
        for encode, inputs, vectors in self._pending:
            if vectors.grad is not None:
                gradient = torch.split(vectors.grad, self._chunk_size)
                for chunk, part in zip(self._chunks(inputs), gradient, strict=False):
                    torch.autograd.backward(encode(chunk), part)
        self._pending.clear()

    def changed_weights(self) -> dict[str, Tensor]:
        """Under the backbone's own names, with LoRA merged in."""
        merged = {
            f"{name}.weight": layer.get_base_layer().weight + layer.get_delta_weight("default")
            for name, layer in self.model.named_modules()
            if isinstance(layer, peft.tuners.lora.LoraLayer)
        }
        return merged or dict(self.model.named_parameters())

    def _cached(self, encode: Callable[[Any], Tensor], inputs: Sequence[Any], width: int) -> Tensor:
        own = inputs[ranks.share_of(len(inputs))]
        with torch.no_grad():
            nothing = torch.zeros(0, width, device=self._device)
            vectors = torch.cat([nothing, *map(encode, self._chunks(own))])
        self._pending.append((encode, own, vectors.requires_grad_()))
        return ranks.gather(vectors, len(inputs))

    def _chunks(self, inputs: Sequence[Any]) -> list[Sequence[Any]]:
        size = self._chunk_size
        return [inputs[at : at + size] for at in range(0, len(inputs), size)]

    def _encode_tokens(self, windows: Sequence[Sequence[int]]) -> Tensor:
        ids, mask = map(torch.from_numpy, self._engine.layout.pack(windows))
        return self._run(self._engine.text_tower, {"ids": ids, "mask": mask})

    def _encode_pictures(self, pictures: Sequence[Picture]) -> Tensor:
        return self._run(self._engine.image_tower, self.pixels(pictures))

    def _run(self, tower: torch.nn.Module, inputs: dict[str, Tensor]) -> Tensor:
        with in_bf16(self._device):
            vectors = tower(**{name: value.to(self._device) for name, value in inputs.items()})
        return functional.normalize(vectors.float())
