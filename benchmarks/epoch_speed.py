"""An epoch of `adapter` on cached features, beside the same epoch through the frozen backbone.

    python -m benchmarks.epoch_speed [--pairs 256]

The backbone runs on its fastest engine, already loaded, and encodes each batch as it comes.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from benchmarks.gpu_check import make_table
from corpus.machine import cores, scratch_folder
from corpus.settings import load_settings
from corpus.workspace import Workspace
from modeling.batching import Batch, Batches
from modeling.devices import best_device
from modeling.encoder import load_encoder
from modeling.learner import Candidate, Learner
from modeling.metrics import measure
from modeling.model import Model
from modeling.originals import Originals, Picture, inputs_in
from modeling.pairs import Splits
from modeling.weights import find_backbone
from tuwen.evaluate import encode_in

ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=256)
    count = parser.parse_args().pairs
    with scratch_folder() as folder:
        table = make_table(folder / "pairs", count)
        settings = load_settings(flags=["ocr.enabled=false"]).with_targets([str(table)])
        workspace, backbone = Workspace(str(folder / "workspace")), find_backbone(settings.backbone)
        shards = encode_in(workspace, settings, backbone)
        pairs, _ = Splits(workspace, shards).load(backbone, "val", count)
        originals = Originals.of(pairs, "image", workspace.shards, shards)
        texts: list[Any] = inputs_in(originals.texts)
        pictures: list[Any] = inputs_in(originals.images)
        encoder = load_encoder(backbone, settings.backbone.engine, cores())
        encoder.texts(texts[:8]), encoder.images(map(Picture.read, pictures[:8]))  # warm up

        class Uncached(Batches):
            def batch(self, step: int, device: torch.device) -> Batch:
                batch = super().batch(step, device)
                of_texts = encoder.texts([texts[row] for row in batch.rows.texts])
                of_images = encoder.images(pictures[row].read() for row in batch.rows.images)
                tensor = batch.texts.new_tensor
                return batch._replace(texts=tensor(of_texts), images=tensor(of_images))

        untrained = Model.fit(pairs.texts, pairs.images)
        start = Candidate(0, untrained, measure(untrained, pairs))

        def epoch(make: Callable[..., Batches]) -> tuple[float, float]:
            """Its seconds, and its last loss."""
            batches = make(pairs, untrained, settings.train)
            learner = Learner(start, settings.train, best_device())
            started = time.perf_counter()
            losses = [learner.descend(batches) for _ in range(batches.per_epoch)]
            return time.perf_counter() - started, losses[-1]

        rounds = [epoch(Batches) for _ in range(ROUNDS)]
        cached = statistics.median(seconds for seconds, _ in rounds)
        through, loss = epoch(Uncached)
    print(f"{count} pairs; {backbone.name}, {encoder.engine.name}")
    print(f"on cached features:   {cached:8.3f} s (median of {ROUNDS}), loss {rounds[0][1]:.4f}")
    print(f"through the backbone: {through:8.3f} s, loss {loss:.4f}")
    print(f"{through / cached:.0f} times as fast")


if __name__ == "__main__":
    main()
