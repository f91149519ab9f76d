"""Check the GPU path: mixed precision, resume, speed, and the time spent waiting for data.

    python -m benchmarks.gpu_check [--fine-tune full] [--batch-size N] [--tiny] [--cpu]

The weights are random and the pairs are made up, so nothing is downloaded.
"""

import argparse
import os
import string
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader

from corpus.machine import cores, scratch_folder
from corpus.settings import Settings, load_settings
from corpus.store import Store
from corpus.workspace import Workspace
from modeling.batching import Batches
from modeling.checkpoints import Checkpoints
from modeling.devices import best_device, in_bf16
from modeling.encoder import Encoder
from modeling.fine_tuning import FineTuner, Material
from modeling.learner import Candidate, Learner
from modeling.metrics import measure
from modeling.model import Model
from modeling.originals import Originals, inputs_in
from modeling.pairs import Splits
from modeling.torch_engine import MAX_TOKENS, TorchEngine
from modeling.towers import READERS, Towers
from modeling.weights import find_backbone
from tuwen.evaluate import encode_in

MIN_VECTOR_COSINE, MIN_GRADIENT_COSINE = 0.999, 0.95
MAX_LOSS_ERROR, MAX_RESUME_ERROR = 0.02, 0.05
WARM_UP, TIMED, BEFORE_CHECKPOINT = 2, 16, 3
CPU = torch.device("cpu")


def make_backbone(folder: Path, is_tiny: bool) -> Path:
    """SigLIP's default sizes, with this vocabulary, are those of the default backbone."""
    text: dict[str, Any] = {"vocab_size": 256_000}
    vision: dict[str, Any] = {"image_size": 224}
    if is_tiny:
        small = {"hidden_size": 32, "intermediate_size": 64}
        small |= {"num_hidden_layers": 1, "num_attention_heads": 2}
        text, vision = small | {"vocab_size": 64}, small | {"image_size": 32}
    torch.manual_seed(0)
    config = transformers.SiglipConfig(text_config=text, vision_config=vision)
    transformers.SiglipModel(config).save_pretrained(folder)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    transformers.BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(folder)
    size = dict.fromkeys(("height", "width"), vision["image_size"])
    transformers.SiglipImageProcessor(size=size).save_pretrained(folder)
    return folder


def make_table(folder: Path, count: int) -> Path:
    folder.mkdir()
    random, rows = np.random.default_rng(0), ["image,text,split"]
    for number in range(count):
        blots = random.integers(0, 256, (12, 16, 3), np.uint8)
        Image.fromarray(blots).resize((500, 375)).save(folder / f"{number}.jpg")
        text = " ".join(random.choice(list(string.ascii_lowercase), 20))
        rows.append(f"{number}.jpg,{text},train")
    (folder / "pairs.csv").write_text("\n".join(rows))
    return folder / "pairs.csv"


class Bench:
    """Some pairs in a workspace, and the two stages of a training on them."""

    def __init__(self, workspace: Workspace, settings: Settings, device: torch.device) -> None:
        self.settings, self.device = settings.train, device
        self.backbone = find_backbone(settings.backbone)
        shards = encode_in(workspace, settings, self.backbone)
        pairs, _ = Splits(workspace, shards).load(self.backbone, "val", settings.train.max_posts)
        self.originals = Originals.of(pairs, "image", workspace.shards, shards)
        self.texts: list[Any] = inputs_in(self.originals.texts)
        self.pictures: list[Any] = inputs_in(self.originals.images)
        untrained = Model.fit(pairs.texts, pairs.images)
        self._start = Candidate(0, untrained, measure(untrained, pairs))
        self.batches = Batches(pairs, untrained, self.settings)
        self.links = pairs.links

    def learner(self) -> Learner:
        return Learner(self._start, self.settings, self.device)

    def tuner(self) -> FineTuner:
        material = Material(self.backbone, self.originals, self.originals)
        return FineTuner(material, self._start, self.settings, self.device)


def verdict(name: str, finding: str, passes: bool) -> bool:
    print(f"{'ok    ' if passes else 'FAILED'} {name}: {finding}", flush=True)
    return passes


def check_encoding(bench: Bench) -> bool:
    def encode(device: torch.device) -> Any:
        encoder = Encoder(TorchEngine.of(bench.backbone, cores(), device))
        images = encoder.images(picture.read() for picture in bench.pictures[:16])
        return np.concatenate([images, encoder.texts(bench.texts[:16])])

    least = (encode(bench.device) * encode(CPU)).sum(axis=1).min()
    return verdict("encoding, fp16", f"least cosine {least:.5f}", least >= MIN_VECTOR_COSINE)


@contextmanager
def precision(is_mixed: bool) -> Iterator[None]:
    """Whatever the device would choose, so that a CPU compares two precisions too."""

    def autocast(device: torch.device) -> torch.autocast:
        return torch.autocast(device.type, torch.bfloat16, enabled=is_mixed)

    with patch("modeling.towers.in_bf16", autocast), patch("modeling.network.in_bf16", autocast):
        yield


def check_precision(name: str, make: Callable[[], Learner], batches: Batches) -> bool:
    def first_step(is_mixed: bool) -> tuple[float, Tensor]:
        learner = make()
        with precision(is_mixed):
            loss = learner.descend(batches)
        layers = learner.parameters[: -len(learner.network.scalars)]
        return loss, torch.cat([p.grad.flatten().cpu() for p in layers if p.grad is not None])

    (loss, gradient), (mixed_loss, mixed_gradient) = first_step(False), first_step(True)
    cosine = float(functional.cosine_similarity(gradient.double(), mixed_gradient.double(), dim=0))
    return verdict(
        f"{name}, bf16",
        f"loss {mixed_loss:.4f} against {loss:.4f} in fp32, gradients' cosine {cosine:.4f}",
        abs(mixed_loss - loss) <= MAX_LOSS_ERROR * loss and cosine >= MIN_GRADIENT_COSINE,
    )


def check_resume(name: str, make: Callable[[], Learner], batches: Batches, store: Store) -> bool:
    """A GPU adds in no fixed order, so the weights need not be equal to the bit."""

    def weights_after(learner: Learner, steps: int) -> Tensor:
        while learner.step < steps:
            learner.descend(batches)
        layers = learner.parameters[: -len(learner.network.scalars)]
        return torch.cat([p.detach().flatten().cpu() for p in layers])

    checkpoints, learner = Checkpoints(store, name), make()
    saved = weights_after(learner, BEFORE_CHECKPOINT)
    checkpoints.save(learner.checkpoint())
    undisturbed = weights_after(learner, 2 * BEFORE_CHECKPOINT)
    learner, checkpoint = make(), checkpoints.newest()
    assert checkpoint
    learner.restore(checkpoint)
    resumed = weights_after(learner, 2 * BEFORE_CHECKPOINT)
    error = float(torch.dist(resumed, undisturbed) / torch.dist(saved, undisturbed))
    finding = f"the weights differ by {error:.2%} of how far they moved"
    return verdict(f"{name}, resume", finding, error < MAX_RESUME_ERROR)


def samples_per_second(step: Callable[[], float], batch_size: int) -> float:
    """A step returns its loss as a number, and so waits for the device."""
    for _ in range(WARM_UP):
        step()
    started = time.perf_counter()
    for _ in range(TIMED):
        step()
    return TIMED * batch_size / (time.perf_counter() - started)


def own_speed(bench: Bench, is_preloaded: bool) -> float:
    tuner = bench.tuner()
    step = partial(tuner.descend, bench.batches)
    if not is_preloaded:
        return samples_per_second(step, bench.settings.batch_size)
    chunk = bench.pictures[: bench.settings.chunk_size]
    ready = tuner.towers.pixels(chunk)["pixel_values"].to(bench.device)
    with patch.object(tuner.towers, "pixels", lambda some: {"pixel_values": ready[: len(some)]}):
        return samples_per_second(step, bench.settings.batch_size)


def plain_speed(bench: Bench) -> float:
    """The same weights are trained on the same files, in one pass and with the model's own loss."""
    model = Towers(TorchEngine.of(bench.backbone, cores(), bench.device), bench.settings).model
    tokenizer = transformers.AutoTokenizer.from_pretrained(bench.backbone.name)
    processor = transformers.AutoImageProcessor.from_pretrained(bench.backbone.name)
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-5)

    def collate(links: list[Any]) -> dict[str, Tensor]:
        texts = [bench.texts[text].body for text, _, _ in links]
        images = [bench.pictures[image].read() for _, image, _ in links]
        tokens = tokenizer(texts, padding="max_length", max_length=MAX_TOKENS, return_tensors="pt")
        return {"input_ids": tokens["input_ids"], **processor(images, return_tensors="pt")}

    links: Any = list(bench.links) * bench.settings.epochs
    workers = min(READERS, cores())
    loader = iter(
        DataLoader(links, bench.settings.batch_size, num_workers=workers, collate_fn=collate)
    )

    def step() -> float:
        inputs = {name: value.to(bench.device) for name, value in next(loader).items()}
        with in_bf16(bench.device):
            loss = model(**inputs, return_loss=True).loss
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return float(loss.item())

    return samples_per_second(step, bench.settings.batch_size)


def check(bench: Bench, store: Store) -> bool:
    passed = [check_encoding(bench)] if bench.device.type == "cuda" else []
    stages = {"transfer modules": bench.learner, "backbone": bench.tuner}
    for name, make in stages.items():
        passed.append(check_precision(name, make, bench.batches))
        passed.append(check_resume(name, make, bench.batches, store))
    speed, preloaded = own_speed(bench, False), own_speed(bench, True)
    print(
        f"fine-tuning: {speed:.0f} samples/s; a plain transformers loop: {plain_speed(bench):.0f}"
    )
    print(f"waiting for data: {max(0, 1 - speed / preloaded):.0%} of the time")
    return all(passed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fine-tune", choices=["lora", "full"], default="lora")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--tiny", action="store_true", help="a one-layer backbone")
    parser.add_argument("--cpu", action="store_true", help="try this script itself, without a GPU")
    given = parser.parse_args()
    if given.cpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    device = best_device()
    if device.type != "cuda" and not given.cpu:
        parser.exit(
            2, "torch finds no GPU, so nothing was checked; --cpu tries the script itself\n"
        )
    where = "the CPU, which says nothing of a GPU" if given.cpu else torch.cuda.get_device_name()
    print(f"torch {torch.__version__} on {where}", flush=True)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with scratch_folder() as folder:
        flags = [
            f"backbone.name={make_backbone(folder / 'backbone', given.tiny)}",
            "backbone.engine=torch",
            "ocr.enabled=false",
            "beam.workers=1",
            "train.method=multiview",
            "train.dropout=0",
            f"train.epochs={WARM_UP + TIMED}",
            f"train.fine_tune={given.fine_tune}",
            f"train.batch_size={given.batch_size}",
        ]
        table = make_table(folder / "pairs", 4 * given.batch_size)
        settings = load_settings(flags=flags).with_targets([str(table)])
        workspace = Workspace(str(folder / "workspace"))
        sys.exit(0 if check(Bench(workspace, settings, device), workspace.store) else 1)


if __name__ == "__main__":
    main()
