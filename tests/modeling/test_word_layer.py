"""The linear embedding layer, with a tiny random word model."""

import os
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from corpus.errors import InputError, ModelUnavailableError
from corpus.records import Text
from corpus.settings import load_settings
from corpus.workspace import Workspace
from modeling.encoder import Encoder, load_encoder
from modeling.fine_tuned import FINE_TUNED
from modeling.first_layer import first_layer
from modeling.model_unit import backbone_of, read_card, read_model
from modeling.originals import Originals
from modeling.torch_engine import TorchEngine
from modeling.weights import WORD_MODEL, backbone_folder, find_aides, find_backbone
from modeling.word_layer import WordModel, load_word_model
from retrieval.request import Request
from retrieval.search import Searcher
from tests.modeling.test_examples import EXAMPLES, PITCHES, coloured, live
from tests.modeling.test_fine_tuning import CPU, own_machine_cache  # noqa: F401
from tests.modeling.test_resume import Interrupted, watching
from tests.parts import changed, copy_of, run_steps, write_table


def word_model(settings):
    return find_aides(settings.train)[WORD_MODEL]


@pytest.fixture(scope="module", autouse=True)
def one_core():
    """So that the trainings that are compared round alike."""
    allowed, threads = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, {min(allowed)})
    torch.set_num_threads(1)
    yield
    os.sched_setaffinity(0, allowed)
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def original(tiny_flags, tiny_backbone, tmp_path_factory):
    """The example's settings."""
    folder = tmp_path_factory.mktemp("bert")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_backbone)
    size = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(tokenizer), intermediate_size=64, **size)
    transformers.BertModel(config, add_pooling_layer=False).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    train = f"word_model={folder} min_posts=6 batch_size=6 epochs=2 fine_tune_rate=0.01"
    flags = [*tiny_flags, *(f"train.{setting}" for setting in train.split())]
    return load_settings(EXAMPLES / "adapter-original.toml", flags)


@pytest.fixture(scope="module")
def built(original, tmp_path_factory):
    load_word_model.cache_clear()  # a word's last bits depend on the batch that it was read in
    workspace = Workspace(str(tmp_path_factory.mktemp("layer") / "workspace"))
    table, names = coloured(tmp_path_factory.mktemp("images"), "image")
    run_steps(workspace, changed(original, "train", fine_tune_epochs=10, patience=10), [table])
    return workspace, names


def test_a_words_feature_is_the_mean_of_its_pieces_even_when_few_are_remembered(
    original, monkeypatch
):
    monkeypatch.setattr("modeling.word_layer.REMEMBERED", 2)
    folder, words = original.train.word_model, ["学术报告", "a", "[SEP]", "abc", "a"]
    bert = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    alone = (tokenizer(word, split_special_tokens=True, return_tensors="pt") for word in words)
    expected = torch.stack([bert(**one).last_hidden_state[0, 1:-1].mean(dim=0) for one in alone])
    model = WordModel(word_model(original), CPU)
    for _ in range(2):
        torch.testing.assert_close(model.features(words), expected, atol=1e-5, rtol=0)
    assert len(model._known) == 2


def test_the_layer_starts_by_giving_words_the_encoders_own_embeddings(original):
    engine = TorchEngine.of(find_backbone(original.backbone), 1)
    encoder, texts = Encoder(engine), [Text("红 a", "b 绿 7"), Text("", "7 " * 40), Text("", "")]
    before = encoder.texts(texts)
    _, notes = first_layer(
        engine, Originals([(text,) for text in texts], [], []), word_model(original)
    )
    assert notes == ["the embedding layer starts with 100% of the variance of 5 words"]
    np.testing.assert_allclose(encoder.texts(texts), before, atol=1e-3)
    assert encoder.windows_of(Text("", "学术 abc")) == [(1, ["学术", "abc"])]


def test_the_original_scheme_trains_only_the_layer_and_is_searched_on_another_machine(
    original, built, tmp_path, monkeypatch
):
    workspace, names = built
    unit = live(workspace)
    assert "fine-tuning raised the layer's mean recall" in read_card(unit).summary
    weights = safetensors.torch.load(unit.read(FINE_TUNED))
    assert {name.partition(".")[0] for name in weights} == {"word_layer"}
    model = read_model(unit)
    assert model.fusion == (1, 0, 0, 0)
    assert not np.any(model.centres) and not model.embed(model.reference_images).hubness.any()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    load_encoder.cache_clear()
    automatic = changed(original, "backbone", engine="auto")
    searcher = Searcher(copy_of(workspace, tmp_path / "moved"), automatic)
    found = searcher.by_texts([name * 8 for name in PITCHES], Request(k=1))
    assert [names[hits[0].sha256] for hits in found] == list(PITCHES)


def test_an_interrupted_training_of_the_layer_ends_with_the_same_weights(
    original, built, workspace, tmp_path
):
    settings = changed(original, "train", fine_tune_epochs=10, patience=10, checkpoint_interval=0)
    run_steps(workspace, settings, [coloured(tmp_path, "image")[0]], ["import_", "prepare"])
    with pytest.raises(Interrupted), watching(stop_after=1):
        run_steps(workspace, settings, names=["train"])
    load_word_model.cache_clear()  # as in a new process
    with watching() as watcher:
        run_steps(workspace, settings, names=["train"])
    assert "training resumes in epoch 1, after batch 1 of 2" in watcher.notes
    resumed = workspace.models[workspace.snapshot().trained]
    weights = (safetensors.torch.load(one.read(FINE_TUNED)) for one in (resumed, live(built[0])))
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)  # a tenth of one step


def test_a_later_model_goes_on_from_the_layer_and_keeps_it(original, built, tmp_path):
    workspace, earlier = copy_of(built[0], tmp_path / "copy"), live(built[0])
    settings = changed(original, "train", start_from=earlier.name, fine_tune_rate=1e-9)
    run_steps(workspace, changed(settings, "train", fine_tune_epochs=1), names=["train"])
    assert workspace.models[workspace.snapshot().trained].read(FINE_TUNED) == earlier.read(
        FINE_TUNED
    )


def test_the_layer_is_used_even_without_pairs_and_its_word_model_is_missed(
    original, workspace, tmp_path
):
    folder = shutil.copytree(original.train.word_model, tmp_path / "bert")
    settings = changed(original, "train", word_model=str(folder))
    table = write_table(tmp_path / "posts.csv", [{"text": "学术报告会"}, {"text": "红色图片"}])
    run_steps(workspace, settings, [table], names=["import_", "prepare", "train"])
    unit = workspace.models[workspace.snapshot().trained]
    assert "too few pairs with images or videos to train the layer" in read_card(unit).summary
    encoder = load_encoder(backbone_of(unit, settings.backbone), "torch", 1)
    assert encoder.windows_of(Text("", "红色图片")) == [(1, ["红色", "图片"])]
    shutil.rmtree(folder)
    with pytest.raises(ModelUnavailableError, match=r"the word model in .* is gone"):
        backbone_folder(read_card(unit).backbone)


def test_the_wrong_model_or_no_words_are_refused(original):
    engine, nothing = TorchEngine.of(find_backbone(original.backbone), 1), Originals([], [], [])
    with pytest.raises(InputError, match="no words"):
        first_layer(engine, nothing, word_model(original))
    with pytest.raises(ModelUnavailableError, match="does not run as a BERT-type model"):
        WordModel(find_backbone(original.backbone), CPU)
