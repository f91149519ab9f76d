"""The linear embedding layer: a frozen model's word features, mapped to a text encoder's input."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from corpus.errors import ModelUnavailableError
from corpus.words import cut
from modeling.pretrained import load_pretrained
from modeling.weights import WORD_MODEL, WORD_MODEL_RECORD, Backbone, word_model_folder

LAYER = "word_layer"
MAX_PIECES = 32
WORDS_AT_ONCE = 128
REMEMBERED = 50_000
RIDGE = 1e-3

_ONE_AT_A_TIME = threading.Lock()


def words_of(text: str) -> list[str]:
    return [word for word in cut(text) if word.strip()]


class WordModel:
    """Each word is read alone, so that its feature is computed once and not in every sentence."""

    def __init__(self, weights: Backbone, device: torch.device) -> None:
        folder = word_model_folder(weights)
        self.weights = weights
        self._known: OrderedDict[str, Tensor] = OrderedDict()
        try:
            self._model = load_pretrained(folder, unused="pooler").to(device).eval()
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )
            self.width: int = self._encode(["a"]).shape[1]
        except Exception as error:  # whichever library meets the wrong model
            raise ModelUnavailableError(
                f"{WORD_MODEL}: {weights.name} does not run as a BERT-type model ({error})"
            ) from None

    def features(self, words: Sequence[str]) -> Tensor:
        """A row for each, on the CPU."""
        known = self._known
        new = sorted(set(words) - known.keys(), key=lambda word: (len(word), word))
        for at in range(0, len(new), WORDS_AT_ONCE):
            some = new[at : at + WORDS_AT_ONCE]
            known.update(zip(some, map(torch.clone, self._encode(some)), strict=True))
        rows = [known[word] for word in words]
        for word in words:
            known.move_to_end(word)
        while len(known) > REMEMBERED:
            known.popitem(last=False)
        return torch.stack(rows) if rows else torch.zeros(0, self.width)

    @torch.no_grad()
    def _encode(self, words: list[str]) -> Tensor:
        device = self._model.device
        tokens = self._tokenizer(
            words,
            padding=True,
            truncation=True,
            max_length=MAX_PIECES,
            split_special_tokens=True,
            return_special_tokens_mask=True,
            return_tensors="pt",
        ).to(device)
        is_piece = 1 - tokens.pop("special_tokens_mask")[..., None]
        # Remembered features serve callers of any precision.
        with torch.autocast(device.type, enabled=False):
            states = self._model(**tokens).last_hidden_state
        means: Tensor = (states * is_piece).sum(dim=1) / is_piece.sum(dim=1).clamp(min=1)
        return means.cpu()


load_word_model = lru_cache(maxsize=1)(WordModel)


class WordLayer(nn.Linear):
    """The word model is no part of its weights, and is only named among them."""

    def __init__(self, weights: Mapping[str, Tensor], device: torch.device) -> None:
        outputs, inputs = weights[f"{LAYER}.weight"].shape
        super().__init__(inputs, outputs, device=device)
        self.register_buffer("word_model", weights[WORD_MODEL_RECORD].clone())
        self.source = Backbone.model_validate_json(weights[WORD_MODEL_RECORD].numpy().tobytes())

    @contextmanager
    def standing_in(self, table: nn.Module, token: int, words: Sequence[str]) -> Iterator[None]:
        """Meanwhile, an encoder's token table gives the words in turn where it meets `token`."""

        def swap(_: Any, inputs: tuple[Tensor], embedded: Tensor) -> Tensor:
            # Loaded only here, so that a search by image never pays for it.
            features = load_word_model(self.source, self.weight.device).features(words)
            mapped = self(features.to(embedded.device)).to(embedded.dtype)
            return embedded.masked_scatter((inputs[0] == token)[..., None], mapped)

        # The hook would give these words to another thread's texts too.
        with _ONE_AT_A_TIME, table.register_forward_hook(swap):
            yield


def fit_layer(
    model: WordModel, counts: Mapping[str, int], targets: Tensor
) -> tuple[dict[str, Tensor], float]:
    """Least squares from the words' features to `targets`. With it, the variance that it explains.

    A word weighs the root of its count: frequent ones matter most, and rare ones teach the rest.
    """
    features, targets = model.features(list(counts)).double(), targets.cpu().double()
    shares = features.new_tensor(list(counts.values())).sqrt()
    shares /= shares.sum()
    mean_feature, mean_target = shares @ features, shares @ targets
    x = (features - mean_feature) * shares.sqrt()[:, None]
    y = (targets - mean_target) * shares.sqrt()[:, None]
    covariance = x.T @ x
    ridge = RIDGE * covariance.diagonal().mean().clamp(min=1e-12)
    weight = torch.linalg.solve(covariance + ridge * torch.eye(model.width), x.T @ y).T
    unexplained = (y - x @ weight.T).square().sum() / y.square().sum().clamp(min=1e-12)
    record = list(model.weights.model_dump_json().encode())
    layer = {
        f"{LAYER}.weight": weight.float().contiguous(),
        f"{LAYER}.bias": (mean_target - weight @ mean_feature).float(),
        WORD_MODEL_RECORD: torch.tensor(record, dtype=torch.uint8),
    }
    return layer, 1 - float(unexplained)
