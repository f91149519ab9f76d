"""Where the linear embedding layer starts: as near as it can be to the encoder's own tokens."""

from collections import Counter

import safetensors.torch
import torch

from corpus import progress
from corpus.errors import InputError
from corpus.records import Text
from modeling.encoder import Encoder
from modeling.originals import Originals, inputs_in
from modeling.torch_engine import TorchEngine
from modeling.weights import Backbone
from modeling.word_layer import fit_layer, load_word_model, words_of

MAX_WORDS = 20_000


def first_layer(
    engine: TorchEngine, originals: Originals, source: Backbone
) -> tuple[bytes | None, list[str]]:
    """Gives the engine a layer, unless it has one for this word model. Its weights, and a note."""
    if engine.word_layer and engine.word_layer.source == source:
        return None, []
    texts = inputs_in([*originals.texts, *originals.writing])
    parts = (part for text in texts if isinstance(text, Text) for part in text)
    spelled = map(Encoder(engine).spelled, parts)
    counts = dict(
        Counter(word for part in spelled for word in words_of(part)).most_common(MAX_WORDS)
    )
    if not counts:
        raise InputError('train.fine_tune = "embedding": the training posts have no words')
    with progress.bar(f"fit the embedding layer to {len(counts)} words"):
        table = engine.token_table.weight.detach()
        # A word of which the encoder's tokenizer leaves nothing has the target zero.
        targets = [table[ids].sum(dim=0) / max(1, len(ids)) for ids in map(engine.pieces, counts)]
        model = load_word_model(source, table.device)
        weights, explained = fit_layer(model, counts, torch.stack(targets))
    engine.load(weights)
    note = f"the embedding layer starts with {explained:.0%} of the variance of {len(counts)} words"
    return safetensors.torch.save(weights), [note]
