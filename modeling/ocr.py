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
from numpy.typing import NDArray
from PIL import Image

from corpus.errors import ModelUnavailableError
from corpus.records import Line
from modeling import outlines, sideways, tiles
from modeling.weights import OcrWeights

VERSION = 3
MIN_CONFIDENCE = 0.5
# Detection costs time and memory by the pixel. Lines are still read at a far higher resolution.
MAX_DETECTION_PIXELS = 2_500_000
MAX_DETECTION_SIDE = 4000
MAX_READING_PIXELS = 30_000_000
MAX_UNTILED_RATIO = 2.5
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
            stages = self._stages = self._paddle.paddlex_pipeline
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
        return sideways.read(image, self._read_as_it_stands)

    def _read_as_it_stands(self, image: Image.Image) -> list[Line]:
        found = self._read_in_tiles(image) if is_long(*image.size) else self._read_whole(image)
        return [
            Line(text.strip(), tuple(box.round(4).tolist())) for text, box in found if text.strip()
        ]

    def _read_whole(self, image: Image.Image) -> Iterator[tuple[str, NDArray[Any]]]:
        if (excess := image.width * image.height / MAX_READING_PIXELS) > 1:
            image = image.reduce(math.ceil(math.sqrt(excess)))
        scale = min(1, math.sqrt(MAX_DETECTION_PIXELS / (image.width * image.height)))
        (result,) = self._paddle.predict(
            _to_bgr(image),
            text_det_limit_type="max",
            text_det_limit_side_len=round(max(image.size) * scale),
        )
        boxes = np.reshape(result["rec_boxes"], (-1, 4)) / (image.size * 2)
        return zip(result["rec_texts"], boxes, strict=True)

    def _read_in_tiles(self, image: Image.Image) -> Iterator[tuple[str, NDArray[Any]]]:
        writing = tiles.map_writing(image, self._detect, MAX_DETECTION_PIXELS)
        for corners in outlines.in_reading_order(outlines.find_lines(writing, image.size)):
            pieces = [_to_bgr(piece) for piece in outlines.cut_out(image, corners)]
            results = self._stages.text_rec_model(pieces)
            text = "".join(one["rec_text"] for one in results if one["rec_score"] >= MIN_CONFIDENCE)
            yield text, np.append(corners.min(axis=0), corners.max(axis=0)) / (image.size * 2)

    def _detect(self, tile: Image.Image) -> NDArray[np.uint8]:
        detector, batch = self._stages.text_det_model, [_to_bgr(tile)]
        for step in ("Normalize", "ToCHW", "ToBatch"):
            batch = detector.pre_tfs[step](imgs=batch)
        return np.asarray(detector.runner(batch)[0][0, 0] * 255, np.uint8)


def is_long(width: int, height: int) -> bool:
    """Whether shrinking it to fit one pass of detection would lose small print."""
    breadth, length = sorted((width, height))
    fits = breadth * length <= MAX_DETECTION_PIXELS and length <= MAX_DETECTION_SIDE
    return not fits and length > MAX_UNTILED_RATIO * breadth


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


def _to_bgr(image: Image.Image) -> NDArray[np.uint8]:
    return np.ascontiguousarray(np.asarray(image)[:, :, ::-1])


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
