"""The tuned CPU path: a converted backbone on OpenVINO, in bf16 where the CPU has it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from PIL import Image
from tokenizers import Tokenizer

from corpus.records import Document
from modeling.engine import Floats, TokenLayout, Window
from modeling.pieces import QUERY_CHARACTERS, tokenizer_for

DESCRIPTION = "description.json"
TOKENIZER = "tokenizer.json"
PIECES = "pieces.sqlite"
STEM_GRAPH = "stem.xml"
IMAGE_GRAPH = "image.xml"
TEXT_GRAPH = "text.xml"


class PixelLayout(Document):
    """How a picture becomes an image encoder's input."""

    width: int
    height: int
    shortest_edge: int | None
    """If set, the picture keeps its shape at this size, and its centre is cut out."""
    resample: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def pack(self, images: Sequence[Image.Image]) -> Floats:
        pixels = np.stack([np.asarray(self._fit(image)) for image in images]).astype(np.float32)
        pixels -= 255 * np.array(self.mean, np.float32)
        pixels /= 255 * np.array(self.std, np.float32)
        return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))

    def _fit(self, image: Image.Image) -> Image.Image:
        if not self.shortest_edge:
            return image.resize((self.width, self.height), self.resample)
        width, height = (side * self.shortest_edge // min(image.size) for side in image.size)
        left, top = (width - self.width) // 2, (height - self.height) // 2
        resized = image.resize((width, height), self.resample)
        return resized.crop((left, top, left + self.width, top + self.height))


class Description(Document):
    tokens: TokenLayout
    pixels: PixelLayout


class OpenVinoEngine:
    """Each part loads when first used: a text query never pays for the image encoder."""

    name = "OpenVINO"
    batch_size = 8

    def __init__(self, folder: Path, threads: int) -> None:
        description = Description.model_validate_json((folder / DESCRIPTION).read_bytes())
        self.layout = description.tokens
        self._pixels = description.pixels
        self._folder = folder
        self._threads = threads
        self._characters = 0

    def tokenise(self, text: str) -> list[int]:
        self._characters += len(text)
        is_first = self._characters <= QUERY_CHARACTERS and (self._folder / PIECES).exists()
        tokenizer = (
            _plain(tokenizer_for(text, self._folder / PIECES)) if is_first else self._tokenizer
        )
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    def encode_windows(self, windows: Sequence[Window]) -> Floats:
        graph = self._text_graph
        return np.asarray(graph(self.layout.pack(windows)[: len(graph.inputs)])[0], np.float32)

    def encode_images(self, images: Sequence[Image.Image]) -> Floats:
        pixels = self._pixels.pack(images)
        return np.asarray(self._image_graph([pixels, self._stem_graph(pixels)[0]])[0], np.float32)

    @cached_property
    def _tokenizer(self) -> Any:
        return _plain(Tokenizer.from_file(str(self._folder / TOKENIZER)))

    @cached_property
    def _text_graph(self) -> Any:
        return compile_graph(self._folder / TEXT_GRAPH, self._threads)

    @cached_property
    def _stem_graph(self) -> Any:
        return compile_graph(
            self._folder / STEM_GRAPH, self._threads, INFERENCE_PRECISION_HINT="f32"
        )

    @cached_property
    def _image_graph(self) -> Any:
        return compile_graph(self._folder / IMAGE_GRAPH, self._threads)


def compile_graph(graph: Any, threads: int, **more: str) -> Any:
    # Pinned, every worker process would sit on the same first core.
    options = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    return openvino.Core().compile_model(graph, "CPU", options | more)


def _plain(tokenizer: Any) -> Any:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # "<eos>" in a post is just text
    return tokenizer
