"""The OCR job: read each image that no earlier run has read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from corpus.batches import Pack
from corpus.cache import Cache
from corpus.digests import digest
from corpus.errors import UnreadableError
from corpus.media import decode
from corpus.records import Line
from corpus.shards import LINES_TYPE
from corpus.store import Store
from corpus.units import Units
from corpus.workspace import Workspace
from modeling import ocr
from modeling.weights import OcrWeights
from pipelines.runner import Runner
from pipelines.tasks import Task, chunks


def ocr_cache(store: Store, weights: OcrWeights) -> Cache:
    return Cache(store, "ocr", digest(weights.identity, ocr.VERSION))


@dataclass(frozen=True)
class ReadImages(Task):
    workspace: Workspace
    weights: OcrWeights
    batch: str
    checksums: list[str]

    @property
    def target(self) -> tuple[Units, str]:
        return ocr_cache(self.workspace.store, self.weights).units, Cache.unit_name(self.checksums)

    @property
    def size(self) -> int:
        return len(self.checksums)

    def run(self, threads: int) -> None:
        reader = ocr.load_reader(self.weights, threads)
        images = Pack(self.workspace.batches[self.batch]).read(self.checksums)
        results: list[list[Line]] = []
        for data in images.values():
            try:
                results.append(reader.read(decode(data)))
            except UnreadableError:
                results.append([])  # the shard's task meets the same error, and sets it aside
        values = pa.array([[line._asdict() for line in lines] for lines in results], LINES_TYPE)
        ocr_cache(self.workspace.store, self.weights).commit(list(images), values)


def read_images(
    workspace: Workspace, runner: Runner, weights: OcrWeights, images: Mapping[str, Sequence[str]]
) -> tuple[dict[str, str], int]:
    """`images` are by batch. Returns the cache unit of each, and how many units are new."""
    cache = ocr_cache(workspace.store, weights)
    located, missing = cache.plan(images)
    tasks = [ReadImages(workspace, weights, *chunk) for chunk in chunks(missing, runner.workers)]
    runner.run("OCR: images", tasks)
    for task in tasks:
        located |= dict.fromkeys(task.checksums, task.target[1])
    return located, len(tasks)


def cached_lines(cache: Cache, located: Mapping[str, str]) -> dict[str, list[Line]]:
    keys, values = cache.read(located)
    return {
        key: [Line(line["text"], tuple(line["box"])) for line in lines]
        for key, lines in zip(keys, values.to_pylist(), strict=True)
    }
