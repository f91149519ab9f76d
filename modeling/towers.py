"""The backbone with gradients, for batches far larger than its activations would allow.

Gradient caching: encode the batch chunk by chunk without gradients, take the loss's gradient with
respect to the vectors, then encode each chunk again and push its part of that gradient through.
The last chunk keeps its activations instead, so a batch of one chunk is encoded once.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import peft
import torch
from torch import Tensor
from torch.nn import functional

from corpus.errors import InputError
from corpus.records import Text
from corpus.settings import TrainSettings
from modeling import ranks
from modeling.devices import in_bf16
from modeling.encoder import Encoder
from modeling.originals import Picture
from modeling.torch_engine import TorchEngine
from modeling.word_layer import LAYER

LORA_TARGETS = ["q_proj", "v_proj", "query", "value"]
# How the names of the weights that may change begin, by `train.fine_tune_on`.
TOWERS = {"pairs": ("",), "texts": ("text_", LAYER), "images": ("vision_", "visual_")}
READERS = 8
MAX_HELD = 512
"""Of one batch's pictures. Any more are read when needed, once for each pass."""

Pixels = dict[str, Tensor]
One = TypeVar("One")


class Towers:
    def __init__(self, engine: TorchEngine, settings: TrainSettings) -> None:
        self._engine = engine
        self.encoder = Encoder(engine)
        # It stays in evaluation mode: with dropout, the two passes would differ.
        self.model = engine.model
        if settings.fine_tune == "lora":
            rank = settings.lora_rank
            config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=LORA_TARGETS)
            try:
                peft.inject_adapter_in_model(config, self.model).eval()
            except ValueError:
                raise InputError(
                    "the backbone has no attention layers that LoRA knows; "
                    'set train.fine_tune to "full"'
                ) from None
        is_layer = settings.fine_tune == "embedding"
        starts = (LAYER,) if is_layer else TOWERS[settings.fine_tune_on]
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad &= name.startswith(starts)
        if not any(parameter.requires_grad for parameter in self.model.parameters()):
            raise InputError(
                f"train.fine_tune_on: the backbone has no encoder of {settings.fine_tune_on} "
                "that can be fine-tuned by itself"
            )
        self._chunk_size = settings.chunk_size
        self._readers, self._ahead = ThreadPoolExecutor(READERS), ThreadPoolExecutor(1)
        self._held: dict[tuple[Picture, ...], Future[Pixels]] = {}
        self._pending: list[tuple[Callable[[], Tensor], Tensor]] = []

    def texts(self, texts: Sequence[Text]) -> Tensor:
        """As `Encoder.texts`."""
        windows = [
            (row, share, tuple(window))
            for row, text in enumerate(texts)
            for share, window in self.encoder.windows_of(text)
        ]
        rows, shares, tokens = zip(*windows, strict=True)
        vectors = self._cached(self._engine.run_windows, tokens)
        weighted = vectors * vectors.new_tensor(shares)[:, None]
        owners = torch.tensor(rows, device=vectors.device)
        sums = vectors.new_zeros(len(texts), vectors.shape[1]).index_add(0, owners, weighted)
        return functional.normalize(sums)

    def images(self, pictures: Sequence[Picture]) -> Tensor:
        return self._cached(self._run_pictures, pictures)

    def prefetch(self, batches: Iterable[Sequence[Picture]]) -> None:
        """Hold the pixels for these calls of `images`, and no others. They are read meanwhile."""
        most = max(1, MAX_HELD // self._chunk_size)
        chunks = [chunk for pictures in batches for chunk in self._own_chunks(pictures)[:most]]
        self._held = {
            chunk: self._held.get(chunk) or self._ahead.submit(self.pixels, chunk)
            for chunk in dict.fromkeys(chunks)
        }

    def pixels(self, pictures: Sequence[Picture]) -> Pixels:
        return self._engine.pixels(list(self._readers.map(Picture.read, pictures)))

    def backward(self) -> None:
        """Call it after the loss's own `backward`, which stops at the vectors."""
        while self._pending:
            encode, vectors = self._pending.pop()
            if vectors.grad is not None:
                torch.autograd.backward(encode(), vectors.grad)

    def changed_weights(self) -> dict[str, Tensor]:
        """Under the backbone's own names, with LoRA merged in."""
        merged = {
            f"{name}.weight": layer.get_base_layer().weight + layer.get_delta_weight("default")
            for name, layer in self.model.named_modules()
            if isinstance(layer, peft.tuners.lora.LoraLayer)
            if layer.lora_B["default"].weight.requires_grad
        }
        return merged or {name: p for name, p in self.model.named_parameters() if p.requires_grad}

    def _cached(self, run: Callable[[Any], Tensor], inputs: Sequence[Any]) -> Tensor:
        """Equal inputs, such as a post's windows beside each of its images, are encoded once."""
        chunks, rows = (
            self._own_chunks(inputs),
            {one: row for row, one in enumerate(dict.fromkeys(inputs))},
        )
        if chunks:
            own = torch.cat([self._first_pass(run, chunk, chunk is chunks[-1]) for chunk in chunks])
        else:  # it must still learn how wide a vector is, and take part in the backward pass
            own = self._first_pass(run, inputs[:1], True)[:0]
        return ranks.gather(own, len(rows))[[rows[one] for one in inputs]]

    def _first_pass(self, run: Callable[[Any], Tensor], chunk: Any, is_kept: bool) -> Tensor:
        encode = partial(self._encode, run, chunk)
        with torch.set_grad_enabled(is_kept):
            encoded = encode()
        vectors = encoded.detach().requires_grad_()
        self._pending.append(((lambda: encoded) if is_kept else encode, vectors))
        return vectors

    def _own_chunks(self, inputs: Sequence[One]) -> list[tuple[One, ...]]:
        distinct = tuple(dict.fromkeys(inputs))
        own, size = distinct[ranks.share_of(len(distinct))], self._chunk_size
        return [own[at : at + size] for at in range(0, len(own), size)]

    def _run_pictures(self, pictures: Sequence[Picture]) -> Tensor:
        held = self._held.get(tuple(pictures))
        return self._engine.run_pixels(held.result() if held else self.pixels(pictures))

    def _encode(self, run: Callable[[Any], Tensor], chunk: Any) -> Tensor:
        with in_bf16(self._engine.device):
            vectors = run(chunk)
        return functional.normalize(vectors.float())
