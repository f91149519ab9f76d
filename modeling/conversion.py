"""Convert a backbone for OpenVINO, and keep the result only if it agrees with torch."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import openvino
import torch
from PIL import Image

from corpus.machine import cores, has_8_bit_products
from modeling.engine import Engine, Floats, normalise
from modeling.openvino_engine import (
    DESCRIPTION,
    IMAGE_GRAPH,
    PIECES,
    STEM_GRAPH,
    TEXT_GRAPH,
    TOKENIZER,
    Description,
    OpenVinoEngine,
    PixelLayout,
)
from modeling.pieces import store_pieces
from modeling.quantising import blocks_of, quantise
from modeling.torch_engine import TorchEngine
from modeling.weights import Backbone

MIN_COSINE = 0.998
PROBE_TEXTS = ["图", "2026 年 Campus 学术报告会，欢迎参加。", "a red bicycle by the lake " * 20]


def convert(backbone: Backbone, target: Path) -> str | None:
    """Fill `target` for OpenVinoEngine. Returns the reason if this backbone must stay on torch."""
    if has_8_bit_products() and not _attempt(backbone, target, in_8_bits=True):
        return None
    for file in target.iterdir():
        file.unlink()
    return _attempt(backbone, target, in_8_bits=False)


def _attempt(backbone: Backbone, target: Path, in_8_bits: bool) -> str | None:
    engine = TorchEngine.of(backbone, cores(), torch.device("cpu"))
    if engine.word_layer:
        return "it has a linear embedding layer"
    try:
        expected = _probe(engine)
        if in_8_bits:
            for tower in (engine.model.vision_model, engine.model.text_model):
                blocks = blocks_of(tower)
                # Rounding in an early block grows through all the later ones.
                quantise(blocks[len(blocks) // 3 :])
        if engine.is_siglip:
            _finish_last_token_alone(blocks_of(engine.model.text_model)[-1])
        _export(engine, target)
        cosines = (_probe(OpenVinoEngine(target, cores())) * expected).sum(axis=1)
    except (OSError, MemoryError):
        raise  # a full machine says nothing about the backbone
    except Exception as error:  # tracing fails in as many ways as there are architectures
        return f"it does not convert ({type(error).__name__}: {str(error)[:200]})"
    if not cosines.min() >= MIN_COSINE:
        return f"its converted vectors stray from torch's (cosine {cosines.min():.4f})"
    return None


def _finish_last_token_alone(block: Any) -> None:
    """SigLIP reads no other, so the last block gives each place that token's result."""
    for layer in (block.self_attn.out_proj, block.layer_norm2):
        layer.register_forward_pre_hook(lambda _, given: given[0][:, -1:])


def _export(engine: TorchEngine, target: Path) -> None:
    pixels = _pixel_layout(engine.image_processor)
    ids, mask = engine.layout.pack([engine.tokenise("a"), engine.tokenise("a b c")])
    image = _trace(engine.image_tower, [pixels.pack(_probe_images()[:2])])
    stem = _split_off_stem(image)
    text = _trace(engine.text_tower, [ids, mask] if engine.text_tower.uses_mask else [ids])
    for file, graph in {STEM_GRAPH: stem, IMAGE_GRAPH: image, TEXT_GRAPH: text}.items():
        try:
            openvino.save_model(graph, target / file, compress_to_fp16=False)
        except RuntimeError as error:
            raise OSError(f"cannot write {target / file}: {error}") from error
    (target / TOKENIZER).write_text(engine.tokenizer.backend_tokenizer.to_str(), encoding="utf-8")
    store_pieces(target / TOKENIZER, target / PIECES)
    description = Description(tokens=engine.layout, pixels=pixels)
    (target / DESCRIPTION).write_text(description.model_dump_json())


def _trace(tower: torch.nn.Module, examples: list[Any]) -> Any:
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        return openvino.convert_model(
            tower,
            example_input=tuple(map(torch.from_numpy, examples)),
            input=[[-1, *example.shape[1:]] for example in examples],
        )


def _split_off_stem(graph: Any) -> Any:
    """Cut out the image encoder's patch embedding, whose output becomes its second input.

    That stays in fp32: pixels in bf16 move about one image in a hundred far from its place.
    """
    norm = next(node for node in graph.get_ordered_ops() if node.get_type_name() == "MVN")
    cut = norm.input_value(0)
    stem = openvino.Model([cut], graph.get_parameters()).clone()
    stand_in = openvino.opset13.parameter(cut.get_partial_shape(), np.float32)
    for consumer in cut.get_target_inputs():
        consumer.replace_source_output(stand_in.output(0))
    graph.add_parameters([stand_in])
    return stem


def _pixel_layout(processor: Any) -> PixelLayout:
    crops = getattr(processor, "do_center_crop", False)
    size = processor.crop_size if crops else processor.size
    return PixelLayout(
        width=size["width"],
        height=size["height"],
        shortest_edge=processor.size.get("shortest_edge") if crops else None,
        resample=int(processor.resample),
        mean=processor.image_mean,
        std=processor.image_std,
    )


def _probe_images() -> list[Image.Image]:
    blots = np.random.default_rng(0).integers(0, 256, (3, 6, 6, 3), np.uint8)
    sizes = [(400, 300), (250, 500), (224, 224)]
    return [Image.fromarray(blot).resize(size) for blot, size in zip(blots, sizes, strict=True)]


def _probe(engine: Engine) -> Floats:
    windows = [engine.tokenise(text)[: engine.layout.room] for text in PROBE_TEXTS]
    texts = engine.encode_windows(windows)
    return normalise(np.concatenate([texts, engine.encode_images(_probe_images())]))
