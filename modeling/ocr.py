"""Read the writing in an image with PaddleOCR, its two networks running on OpenVINO."""

import logging
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from corpus.errors import ModelUnavailableError
from corpus.records import Line
from modeling.weights import OcrWeights

VERSION = 1
MIN_CONFIDENCE = 0.5
# Detection costs time and memory by the pixel. Lines are still read at full resolution.
MAX_DETECTION_PIXELS = 2_500_000
MIN_SIDE = 8


class Reader:
    def __init__(self, weights: OcrWeights, threads: int) -> None:
        with _without_torch():
            from paddleocr import PaddleOCR

        logging.getLogger("paddlex").setLevel(logging.ERROR)
        try:
            self._paddle = PaddleOCR(
                engine="onnxruntime",
                device="cpu",
                engine_config={"intra_op_num_threads": 1, "graph_optimization_level": 0},
                text_detection_model_name=_model_name(weights.det),
                text_detection_model_dir=str(weights.det),
                text_recognition_model_name=_model_name(weights.rec),
                text_recognition_model_dir=str(weights.rec),
                text_recognition_batch_size=1,  # a batch is padded to its longest line
                text_rec_score_thresh=MIN_CONFIDENCE,
                use_doc_orientation_classify=False,
                use_doc_unwarping=False,
                use_textline_orientation=False,
            )
            stages = self._paddle.paddlex_pipeline
            stages.text_det_model.runner = _Network(weights.det, threads)
            stages.text_rec_model.runner = _Network(weights.rec, threads)
        except Exception as error:  # whichever of four libraries meets the bad file
            raise ModelUnavailableError(
                f"the OCR weights in {weights.det} and {weights.rec} do not load ({error}); "
                "check ocr.model_dir"
            ) from None

    def read(self, image: Image.Image) -> list[Line]:
        if min(image.size) < MIN_SIDE:
            return []
        scale = min(1, math.sqrt(MAX_DETECTION_PIXELS / (image.width * image.height)))
        (result,) = self._paddle.predict(
            np.ascontiguousarray(np.asarray(image)[:, :, ::-1]),
            text_det_limit_type="max",
            text_det_limit_side_len=round(max(image.size) * scale),
        )
        boxes = np.reshape(result["rec_boxes"], (-1, 4)) / (image.size * 2)
        return [
            Line(text.strip(), tuple(box.round(4).tolist()))
            for text, box in zip(result["rec_texts"], boxes, strict=True)
            if text.strip()
        ]


@lru_cache(maxsize=1)
def load_reader(weights: OcrWeights, threads: int) -> Reader:
    return Reader(weights, threads)


class _Network:
    """Stands in for PaddleX's ONNX Runtime runner, and uses bf16 where the CPU has it."""

    def __init__(self, folder: Path, threads: int) -> None:
        import openvino

        options = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        graph = openvino.Core().compile_model(folder / "inference.onnx", "CPU", options)
        self._request = graph.create_infer_request()

    def __call__(self, x: list[Any]) -> list[Any]:
        return [self._request.infer(x, share_inputs=True, share_outputs=True)[0]]


def _model_name(folder: Path) -> str:
    # The recogniser's file lists 18,708 characters, which pure-Python YAML takes a second over.
    with (folder / "inference.yml").open("rb") as file:
        return str(yaml.load(file, yaml.CSafeLoader)["Global"]["model_name"])


@contextmanager
def _without_torch() -> Iterator[None]:
    """PaddleX imports ModelScope, which spends seconds importing these if it can, for nothing."""
    hidden = {"torch", "transformers"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
