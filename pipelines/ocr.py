"""The OCR job: read each image and video that no earlier run has read."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from PIL import Image, ImageDraw

from corpus import personal_numbers
from corpus.batches import Pack
from corpus.cache import Cache
from corpus.clips import frames_to_read
from corpus.digests import digest
from corpus.errors import UnreadableError
from corpus.media import decode
from corpus.records import Line
from corpus.surveys import screened_in
from corpus.takedowns import screen_writing
from corpus.workspace import Workspace
from corpus.writing import Images, commit_lines, masked_cache, plain_cache, read_by_batch
from corpus.written_numbers import MaskedLine, mask_lines
from modeling import ocr
from modeling.encoder import load_encoder
from modeling.weights import OcrWeights
from pipelines.caching import CacheTask, Filled, fill
from pipelines.runner import Runner

AnyLine = TypeVar("AnyLine", Line, MaskedLine)


def ocr_model(weights: OcrWeights) -> str:
    return digest(weights.identity, ocr.VERSION, personal_numbers.VERSION)


@dataclass(frozen=True)
class ReadImages(CacheTask):
    workspace: Workspace
    model: OcrWeights
    masks: bool

    @property
    def weights(self) -> OcrWeights:
        return self.model

    def rehearse(self, key: str | None, threads: int) -> None:
        if key is None:
            sign = Image.new("RGB", (200, 64), "white")
            ImageDraw.Draw(sign).text((16, 12), "tuwen 42", "black", font_size=32)
            ocr.load_reader(self.model.here, threads).read(sign)
        else:
            self._read([key], threads)

    def run(self, threads: int) -> None:
        read = self._read(self.keys, threads)
        plain = plain_cache(self.workspace.store, ocr_model(self.weights))
        whole = {key: _joined(pictures) for key, pictures in read.items()}
        if self.cache == plain:
            commit_lines(plain, whole)
            return
        masked = {key: _joined(map(mask_lines, pictures)) for key, pictures in read.items()}
        personal = {key: whole[key] for key in read if any(line.numbers for line in masked[key])}
        if personal and not self.masks:
            commit_lines(plain, personal)
        commit_lines(self.cache, masked)

    def _read(self, keys: list[str], threads: int) -> dict[str, list[list[Line]]]:
        load_encoder.cache_clear()  # a worker has the memory for one of the two
        reader = ocr.load_reader(self.model.here, threads)
        batch = self.workspace.batches[self.home]
        videos = set(screened_in(batch, ["video"]))
        read: dict[str, list[list[Line]]] = {}
        for key, data in Pack(batch).read(keys).items():
            try:
                pictures = frames_to_read(data) if key in videos else [decode(data)]
                read[key] = list(map(reader.read, pictures))
            except UnreadableError:
                read[key] = []  # the shard's task meets the same error, and sets it aside
        return read


def _joined(pictures: Iterable[list[AnyLine]]) -> list[AnyLine]:
    """A line that stays from frame to frame counts once."""
    joined: list[AnyLine] = []
    for lines in pictures:
        seen = {line.text for line in joined}
        joined += (line for line in lines if line.text not in seen)
    return joined


@dataclass(frozen=True)
class Reading:
    workspace: Workspace
    runner: Runner
    weights: OcrWeights
    masks: bool

    def masked(self, images: Images) -> Filled:
        return self._fill(masked_cache(self.workspace.store, ocr_model(self.weights)), images)

    def plain(self, images: Images) -> Filled:
        """Reads again those that were first read with masking on."""
        return self._fill(plain_cache(self.workspace.store, ocr_model(self.weights)), images)

    def _fill(self, cache: Cache, images: Images) -> Filled:
        task = partial(ReadImages, workspace=self.workspace, model=self.weights, masks=self.masks)
        filled = fill(self.runner, "OCR: images", cache, list(images), images.__getitem__, task)
        screen_writing(self.workspace, read_by_batch(cache, images, filled.holders))
        return filled
