import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from modeling.pieces import store_pieces, tokenizer_for

LETTERS = "ab学术报告 "


def trained(folder, split=None):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    if split:
        tokenizer.pre_tokenizer = split
    special = ["<unk>", "<eos>", *(f"<0x{byte:02X}>" for byte in range(0xE0))]
    texts = ("".join(random.Random(seed).choices(LETTERS, k=30)) for seed in range(500))
    tokenizer.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=900, special_tokens=special)
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("modeling.pieces.MIN_PIECES", 10)
        store_pieces(folder / "tokenizer.json", folder / "pieces")
    return tokenizer, folder / "pieces"


@pytest.fixture(scope="module")
def whole_and_pieces(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("pieces"))


@given(st.lists(st.sampled_from([*LETTERS, "é", "猫", "<eos>", "\0"]), max_size=40).map("".join))
def test_a_texts_own_pieces_give_the_ids_of_the_whole_vocabulary(whole_and_pieces, text):
    whole, pieces = whole_and_pieces
    assert tokenizer_for(text, pieces).encode(text).ids == whole.encode(text).ids


def test_a_tokenizer_that_respells_its_text_is_always_loaded_whole(tmp_path):
    assert not trained(tmp_path, pre_tokenizers.ByteLevel())[1].exists()
