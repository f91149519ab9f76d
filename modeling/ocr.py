"""Read the writing in an image: PaddleOCR's steps, with its two networks running on OpenVINO."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from corpus.errors import ModelUnavailableError
from corpus.records import Line
from modeling import outlines, sideways, tiles
from modeling.weights import OcrWeights

VERSION = 5
MIN_CONFIDENCE = 0.5
# Detection costs time and memory by the pixel. Lines are still read at a far higher resolution.
MAX_DETECTION_PIXELS = 2_500_000
MAX_DETECTION_SIDE = 4000
MAX_READING_PIXELS = 30_000_000
MAX_UNTILED_RATIO = 2.5
MIN_SIDE = 8
# PaddleOCR drops all but 1,000 without a word, and a table of names can have more cells.
MAX_OUTLINES = 20_000


class Reader:
    def __init__(self, weights: OcrWeights, threads: int) -> None:
        with _without_torch():
            from paddlex.inference.models.text_detection import processors as detection
            from paddlex.inference.models.text_recognition.processors import CTCLabelDecode
            from paddlex.inference.pipelines.components import CropByPolys, SortQuadBoxes
        from modeling.ocr_networks import Detector, Recogniser

        try:
            self._detect = Detector(weights.det, threads)
            self._recognise = Recogniser(weights.rec, threads)
        except Exception as error:  # whichever library meets the bad file
            raise ModelUnavailableError(
                f"the OCR weights in {weights.det} and {weights.rec} do not load ({error}); "
                "check ocr.model_dir"
            ) from None
        self._fit = detection.DetResizeForTest(max_side_limit=MAX_DETECTION_SIDE)
        self._outline = detection.DBPostProcess(
            outlines.MIN_PIXEL_SCORE, outlines.MIN_LINE_SCORE, MAX_OUTLINES, outlines.GROWTH
        )
        self._sort, self._crop = SortQuadBoxes(), CropByPolys()
        self._spell = CTCLabelDecode(self._recognise.characters)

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
        picture = np.asarray(image)
        scale = min(1, math.sqrt(MAX_DETECTION_PIXELS / (image.width * image.height)))
        (fitted,), shapes = self._fit([picture], round(max(image.size) * scale), "max")
        (found,), _ = self._outline([self._detect(fitted)[None, None]], shapes)
        lines = self._sort(found)
        for corners, line in zip(lines, self._crop(picture, lines), strict=True):
            yield self._text(line), _box(corners, image)

    def _read_in_tiles(self, image: Image.Image) -> Iterator[tuple[str, NDArray[Any]]]:
        writing = tiles.map_writing(image, self._map, MAX_DETECTION_PIXELS)
        for corners in outlines.in_reading_order(outlines.find_lines(writing, image.size)):
            pieces = outlines.cut_out(image, corners)
            yield "".join(self._text(np.asarray(piece)) for piece in pieces), _box(corners, image)

    def _map(self, tile: Image.Image) -> tiles.Map:
        return np.asarray(self._detect(np.asarray(tile)) * 255, np.uint8)

    def _text(self, line: NDArray[np.uint8]) -> str:
        if not line.size:
            return ""
        numbers, chances = self._recognise(line)
        ((text, confidence),) = self._spell.decode([numbers], [chances], is_remove_duplicate=True)
        return str(text) if confidence >= MIN_CONFIDENCE else ""


def is_long(width: int, height: int) -> bool:
    """Whether shrinking it to fit one pass of detection would lose small print."""
    breadth, length = sorted((width, height))
    fits = breadth * length <= MAX_DETECTION_PIXELS and length <= MAX_DETECTION_SIDE
    return not fits and length > MAX_UNTILED_RATIO * breadth


@lru_cache(maxsize=1)
def load_reader(weights: OcrWeights, threads: int) -> Reader:
    return Reader(weights, threads)


def _box(corners: NDArray[Any], image: Image.Image) -> NDArray[Any]:
    return np.asarray(np.append(corners.min(axis=0), corners.max(axis=0)) / (image.size * 2))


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
