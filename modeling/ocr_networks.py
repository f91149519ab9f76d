"""PaddleOCR's two networks on OpenVINO, in bf16 where the CPU has it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import openvino
import yaml
from numpy.typing import NDArray
from openvino.preprocess import PrePostProcessor

from modeling.engine import Floats
from modeling.openvino_engine import compile_graph

Picture = NDArray[np.uint8]
"""Rows of RGB pixels."""

MAX_LINE_WIDTH = 3200
# OpenVINO compiles kernels for each new width, which costs as much as a few passes.
WIDTH_STEP = 64
# It is used to some padding. PaddleOCR pads to 320, which is twice the work for most lines.
MARGIN = 24
PADDING = 128


class Detector:
    def __init__(self, folder: Path, threads: int) -> None:
        normalising = _step(_config(folder), "NormalizeImage")
        self._network = _Network(folder, normalising["mean"], normalising["std"], threads)

    def __call__(self, picture: Picture) -> Floats:
        """For each pixel, how surely it is in the core of a line. The next call overwrites it."""
        return np.asarray(self._network(picture)[0])


class Recogniser:
    def __init__(self, folder: Path, threads: int) -> None:
        config = _config(folder)
        self.characters: list[str] = config["PostProcess"]["character_dict"]
        _, self._height, _ = _step(config, "RecResizeImg")["image_shape"]
        self._network = _Network(folder, [0.5] * 3, [0.5] * 3, threads)

    def __call__(self, line: Picture) -> tuple[NDArray[Any], Floats]:
        """At each step along the line, the likeliest character's number and its probability."""
        width = min(MAX_LINE_WIDTH, math.ceil(self._height * line.shape[1] / line.shape[0]))
        room = math.ceil((width + MARGIN) / WIDTH_STEP) * WIDTH_STEP
        padded = np.full((self._height, room, 3), PADDING, np.uint8)
        padded[:, :width] = cv2.resize(line, (width, self._height))
        chances = self._network(padded)
        likeliest = chances.argmax(axis=1)
        return likeliest, chances[np.arange(len(chances)), likeliest]


class _Network:
    """It was trained on normalised BGR planes, which its graph now makes of the bytes."""

    def __init__(
        self, folder: Path, mean: Sequence[float], std: Sequence[float], threads: int
    ) -> None:
        builder = PrePostProcessor(openvino.Core().read_model(folder / "inference.onnx"))
        given = builder.input()
        given.tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
        given.model().set_layout(openvino.Layout("NCHW"))
        steps = given.preprocess().convert_element_type(openvino.Type.f32)
        steps.mean([255 * value for value in mean]).scale([255 * value for value in std])
        self._request = compile_graph(builder.build(), threads).create_infer_request()

    def __call__(self, picture: Picture) -> Any:
        batch = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)[None]
        return self._request.infer([batch], share_inputs=True, share_outputs=True)[0][0]


def _config(folder: Path) -> Any:
    # The recogniser's file lists 18,708 characters, which pure-Python YAML takes a second over.
    return yaml.load((folder / "inference.yml").read_bytes(), yaml.CSafeLoader)


def _step(config: Any, name: str) -> Any:
    return next(step[name] for step in config["PreProcess"]["transform_ops"] if name in step)
