import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from corpus.errors import InputError, ModelUnavailableError
from corpus.machine import has_8_bit_products
from corpus.media import decode
from corpus.records import Text
from corpus.settings import BackboneSettings, OcrSettings
from modeling import conversion, quantising
from modeling.encoder import load_encoder, tuned_folder
from modeling.ocr import Reader, load_reader
from modeling.openvino_engine import IMAGE_GRAPH, TEXT_GRAPH
from modeling.quantising import blocks_of, quantise
from modeling.weights import backbone_folder, find_backbone, find_ocr_weights
from tests.parts import make_tiny_backbone, picture
from tuwen.demo.server import SITE

TEXTS = [
    Text("", "红色"),
    Text("学术报告会", "2026 年 Campus 图片 <eos> [SEP] " * 30),
    Text("", ""),
]


def backbone_in(folder):
    return find_backbone(BackboneSettings(name=str(folder)))


@pytest.fixture
def copy(tiny_backbone, tmp_path):
    return shutil.copytree(tiny_backbone, tmp_path / "backbone")


@pytest.mark.parametrize("name", ["Chinese-CLIP", "the default"])
def test_the_tuned_path_agrees_with_torch(name, tiny_backbone):
    backbone = (
        backbone_in(tiny_backbone) if name == "Chinese-CLIP" else find_backbone(BackboneSettings())
    )
    images = [decode(path.read_bytes()) for path in sorted((SITE / "images").iterdir())[:3]]
    tuned, reference = (
        np.concatenate([encoder.texts(TEXTS), encoder.images(images)])
        for encoder in (load_encoder(backbone, engine, 2) for engine in ("openvino", "torch"))
    )
    assert (tuned * reference).sum(axis=1).min() >= 0.999
    for graph in (IMAGE_GRAPH, TEXT_GRAPH) if name == "the default" else ():
        is_quantised = "FakeQuantize" in (tuned_folder(backbone, "openvino") / graph).read_text()
        assert is_quantised == has_8_bit_products()


@pytest.mark.parametrize("seed", range(5))
def test_eight_bits_survive_channels_that_dwarf_the_rest(seed):
    torch.manual_seed(seed)
    config = transformers.SiglipVisionConfig(
        hidden_size=256, intermediate_size=256, num_hidden_layers=3, num_attention_heads=4
    )
    encoder = transformers.SiglipVisionModel(config).encoder.requires_grad_(False)
    for name, values in encoder.named_parameters():
        if values.ndim == 1:
            values.normal_(float(name.endswith("weight")), 0.2)
    stream = torch.randn(2, 9, 256)
    stream[:, :, seed] = 40
    exact = encoder(stream).last_hidden_state - stream
    quantise(blocks_of(encoder)[1:])
    error = torch.dist(encoder(stream).last_hidden_state - stream, exact) / exact.norm()
    assert 1e-4 < error < 0.02


def test_a_backbone_that_strays_in_8_bits_is_tuned_without_them(
    tiny_backbone, tmp_path, monkeypatch
):
    monkeypatch.setattr(conversion, "has_8_bit_products", lambda: True)
    monkeypatch.setattr(quantising, "LIMIT", 0.01)
    monkeypatch.setattr(
        conversion, "store_pieces", lambda _, file: (file.parent / "once").touch(exist_ok=False)
    )
    assert conversion.convert(backbone_in(tiny_backbone), tmp_path) is None
    assert "FakeQuantize" not in (tmp_path / IMAGE_GRAPH).read_text()


def test_a_backbone_that_would_stray_stays_on_torch(copy):
    file = copy / "preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"do_normalize": False}))
    encoder = load_encoder(backbone_in(copy), "auto", 1)
    assert encoder.engine.name.startswith("torch")
    assert encoder.images([decode(picture(1))]).shape == (1, 24)
    with pytest.raises(InputError, match="cannot run on OpenVINO"):
        load_encoder(backbone_in(copy), "openvino", 1)


def test_the_end_of_a_long_post_counts(tiny_backbone):
    encoder = load_encoder(backbone_in(tiny_backbone), "torch", 1)
    red, blue = encoder.texts([Text("", "图片" * 60 + colour * 30) for colour in "红蓝"])
    assert red @ blue < 0.9999


def test_a_backbone_is_known_by_its_contents(tiny_backbone, copy):
    before = backbone_in(copy)
    assert before.identity == backbone_in(tiny_backbone).identity
    make_tiny_backbone(copy, seed=1)
    with pytest.raises(ModelUnavailableError, match="has changed"):
        backbone_folder(before)


def test_damaged_weights_are_named(copy, ocr_folder, tmp_path):
    (copy / "model.safetensors").write_bytes(b"half a download")
    with pytest.raises(ModelUnavailableError, match=r"does not load .*backbone\.name"):
        load_encoder(backbone_in(copy), "auto", 1)
    folder = shutil.copytree(ocr_folder, tmp_path / "ocr")
    (folder / "rec" / "inference.onnx").write_bytes(b"half a download")
    with pytest.raises(ModelUnavailableError, match=r"ocr\.model_dir"):
        Reader(find_ocr_weights(OcrSettings(model_dir=folder)), 1)


@pytest.mark.parametrize("size", [(1, 1), (9, 3000), (5000, 10), (3000, 2500)])
def test_ocr_takes_any_shape(ocr_folder, size):
    reader = load_reader(find_ocr_weights(OcrSettings(model_dir=ocr_folder)), 2)
    assert reader.read(Image.new("RGB", size, "white")) == []
