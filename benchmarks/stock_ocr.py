"""The peer: PaddleOCR as its documentation runs it, on ONNX Runtime with every core."""

import logging
from pathlib import Path

import numpy as np
import yaml

from corpus.machine import cores
from corpus.media import decode
from modeling.ocr import MIN_CONFIDENCE
from modeling.weights import OcrWeights


class StockOcr:
    def __init__(self, weights: OcrWeights) -> None:
        from paddleocr import PaddleOCR

        logging.getLogger("paddlex").setLevel(logging.ERROR)
        self._paddle = PaddleOCR(
            engine="onnxruntime",
            device="cpu",
            engine_config={"intra_op_num_threads": cores()},
            text_detection_model_name=_model_name(weights.det),
            text_detection_model_dir=str(weights.det),
            text_recognition_model_name=_model_name(weights.rec),
            text_recognition_model_dir=str(weights.rec),
            text_rec_score_thresh=MIN_CONFIDENCE,
            use_doc_orientation_classify=False,
            use_doc_unwarping=False,
            use_textline_orientation=False,
        )

    def read(self, file: Path) -> list[str]:
        """As an array, since it refuses a GIF's path."""
        image = np.asarray(decode(file.read_bytes()))
        (result,) = self._paddle.predict(np.ascontiguousarray(image[:, :, ::-1]))
        return list(result["rec_texts"])


def _model_name(folder: Path) -> str:
    config = yaml.load((folder / "inference.yml").read_bytes(), yaml.CSafeLoader)
    return str(config["Global"]["model_name"])
