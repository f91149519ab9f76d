"""What each part of `adapter` adds on the sites, in folds by post.

    python -m benchmarks.ablation WORKSPACE            # on cached features: five folds, three seeds
    python -m benchmarks.ablation WORKSPACE --layer    # with the linear embedding layer: one fold

The workspace is kept, so that the sites are read and encoded once.
"""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path

import torch

from benchmarks.gpu_check import precision
from benchmarks.site_recall import encode_sites
from corpus.machine import cores, scratch_folder
from corpus.records import Split, Text
from corpus.settings import TrainSettings, load_settings
from corpus.store import Store
from corpus.workspace import Workspace
from modeling.backbone_stage import tune_backbone
from modeling.checkpoints import Checkpoints
from modeling.encoder import load_encoder
from modeling.fine_tuning import reencoded
from modeling.learner import Candidate
from modeling.metrics import measure
from modeling.model import Model
from modeling.originals import Originals
from modeling.pairs import Pairs, Splits
from modeling.training import fit
from modeling.variants import VariantSource
from modeling.weights import Backbone, find_aides, find_backbone
from tuwen.evaluate import encode_prepared

ORIGINAL = Path(__file__).parents[1] / "examples" / "adapter-original.toml"
FOLDS, SEEDS = 5, 3
PLAIN: dict[str, object] = {"writing_weight": 1, "lexical_weight": 0, "corrections": False}
ROWS: dict[str, dict[str, object]] = {
    "the defaults": {},
    "without OCR vectors": {"writing_weight": 0},
    "without the lexical term": {"lexical_weight": 0},
    "without transfer modules": {"transfer": False},
    "untrained": {"epochs": 0},
    "two plain cosines": PLAIN,
    "two plain cosines, untrained": PLAIN | {"epochs": 0},
}

Fold = tuple[Pairs, Pairs, Pairs]
"""For training, validation and test."""


def refolded(workspace: Workspace, fold: int) -> Splits:
    """One fold is for test, the next for validation. Posts are in the order of their hashes."""
    splits = Splits(workspace, workspace.snapshot().shards)
    roles: dict[int, Split] = {fold: "test", (fold + 1) % FOLDS: "val"}
    splits.entries[:] = [
        entry._replace(split=roles.get(number % FOLDS, "train"))
        for number, entry in enumerate(splits.entries)
    ]
    return splits


def load(splits: Splits, backbone: Backbone) -> Fold:
    most = len(splits.entries)
    return *splits.load(backbone, "val", most), splits.load(backbone, "test", most)[1]


def recalls(fold: Fold, settings: TrainSettings) -> tuple[float, float]:
    """On validation and on test, of the epoch that validation chooses."""
    training, validation, test = fold
    untrained = Model.fit(training.texts, training.images, settings)
    best = Candidate(0, untrained, measure(untrained, validation))
    with scratch_folder() as folder:
        checkpoints = Checkpoints(Store(str(folder)), "ablation")
        best = fit(best, training.paired(), validation, settings, checkpoints)
    return best.validation.mean_recall, measure(best.model, test).mean_recall


def print_rows(title: str, folds: Sequence[Fold], seeds: int) -> None:
    sizes = ", ".join(f"{len(test.entries)} × {len(test.images)}" for _, _, test in folds)
    print(f"\n{title}; test posts × images: {sizes}")
    print(f"{'mean recall':30}{'val':>6}{'test':>6}  {'by seed':12}by fold")
    for name, changes in ROWS.items():
        settings = [TrainSettings.model_validate(changes | {"seed": n}) for n in range(seeds)]
        runs = [[recalls(fold, one) for fold in folds] for one in settings]
        validation = statistics.mean(val for run in runs for val, _ in run)
        tests = [[test for _, test in run] for run in runs]
        by_seed = list(map(statistics.mean, tests))
        by_fold = " ".join(f"{statistics.mean(one):.1f}" for one in zip(*tests, strict=True))
        figures = f"{validation:6.1f}{statistics.mean(by_seed):6.1f}"
        print(f"{name:30}{figures}  {min(by_seed):.1f}–{max(by_seed):.1f}   {by_fold}", flush=True)


def with_layer(source: VariantSource, splits: Splits, fold: Fold, settings: TrainSettings) -> Fold:
    """The layer is trained under the original score, and the fold's texts are encoded with it."""
    # In bf16 where the CPU has it, as on a GPU. In fp32 this would take five times as long.
    torch.set_float32_matmul_precision("medium")
    with scratch_folder() as folder, precision(is_mixed=True):
        tuned = tune_backbone(source, splits, settings, Checkpoints(Store(str(folder)), "layer"))
    torch.set_float32_matmul_precision("highest")
    print(f"\n{tuned.summary}", flush=True)
    encoder = load_encoder(tuned.applied_to(source.backbone), "torch", cores())

    def encode(pairs: Pairs) -> Pairs:
        originals = Originals.of(pairs, "image", source.workspace.shards, source.shards)
        with torch.autocast("cpu", torch.bfloat16):
            return reencoded(pairs, originals, encoder, (Text,))

    return encode(fold[0]), encode(fold[1]), encode(fold[2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Workspace)
    parser.add_argument("--layer", action="store_true")
    given = parser.parse_args()
    settings = load_settings(ORIGINAL, ["train.fine_tune_epochs=1"])
    workspace, backbone = given.workspace, find_backbone(settings.backbone)
    if not (workspace.newest_number() and workspace.snapshot().shards):
        encode_sites(workspace, settings, backbone)
    encode_prepared(workspace, workspace.snapshot(), settings, backbone)
    if not given.layer:
        folds = [load(refolded(workspace, fold), backbone) for fold in range(FOLDS)]
        print_rows(f"{FOLDS} folds, {SEEDS} seeds", folds, SEEDS)
        return
    splits = refolded(workspace, 0)
    fold = load(splits, backbone)
    print_rows("the first fold, without the layer", [fold], 1)
    shards, aides = workspace.snapshot().shards, find_aides(settings.train)
    source = VariantSource(workspace, shards, backbone, lambda *_: {}, aides)
    fold = with_layer(source, splits, fold, settings.train)
    print_rows("the first fold, with the layer", [fold], 1)


if __name__ == "__main__":
    main()
