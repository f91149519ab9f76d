"""The OCR job: read each image that no earlier run has read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from corpus.batches import Pack
from corpus.cache import OCR, Cache
from corpus.digests import digest
from corpus.errors import UnreadableError
from corpus.media import decode
from corpus.records import Line
from corpus.shards import LINES_TYPE
from corpus.takedowns import screen_writing
from corpus.workspace import Workspace
from modeling import ocr
from modeling.weights import OcrWeights
from pipelines.caching import CacheTask, Plan, plan
from pipelines.runner import Runner


def ocr_model(weights: OcrWeights) -> str:
    return digest(weights.identity, ocr.VERSION)


@dataclass(frozen=True)
class ReadImages(CacheTask):
    workspace: Workspace
    weights: OcrWeights

    def run(self, threads: int) -> None:
        reader = ocr.load_reader(self.weights, threads)
        images = Pack(self.workspace.batches[self.home]).read(self.keys)
        results: list[list[Line]] = []
        for data in images.values():
            try:
                results.append(reader.read(decode(data)))
            except UnreadableError:
                results.append([])  # the shard's task meets the same error, and sets it aside
        values = pa.array([[line._asdict() for line in lines] for lines in results], LINES_TYPE)
        self.cache.commit(list(images), values)


def read_images(
    workspace: Workspace, runner: Runner, weights: OcrWeights, images: Mapping[str, Sequence[str]]
) -> Plan:
    """`images` are by batch."""
    make_task = partial(ReadImages, workspace=workspace, weights=weights)
    cache = Cache(workspace.store, OCR, ocr_model(weights))
    planned = plan(cache, images, make_task, runner.workers)
    runner.run("OCR: images", planned.tasks)
    screen_writing(workspace, map(cache.read, planned.located.values()))
    return planned


def cached_lines(cache: Cache, located: Mapping[str, str]) -> dict[str, list[Line]]:
    keys, values = cache.read(located)
    return {
        key: [Line(line["text"], tuple(line["box"])) for line in lines]
        for key, lines in zip(keys, values.to_pylist(), strict=True)
    }
