"""Entailment on e-SNLI-VE: the test accuracy of each method's model, with its own thresholds.

The set has no val split, so every fifth training image becomes one. An argument names a
workspace to keep, which saves the encoding on the next run.
"""

import csv
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command import tuwen
from benchmarks.data import data_set
from corpus.workspace import Workspace
from modeling import entailment
from modeling.model_unit import read_card, read_model
from modeling.pairs import Splits

SEEDS = range(3)
SIGNALS_USED = {
    "tuwen entail": (1, 1, 1),
    "score alone": (1, 0, 0),
    "cosine alone": (0, 1, 0),
    "prior alone": (0, 0, 1),
}


def main() -> None:
    with TemporaryDirectory() as folder:
        table = write_with_validation(Path(folder) / "pairs.csv")
        location = sys.argv[1] if sys.argv[1:] else f"{folder}/workspace"
        tuwen("import", table, "-w", location)
        tuwen("prepare", "-w", location, "--set", "ocr.enabled=false")
        variants = {"untrained": [["epochs=0"]]} | {
            method: [[f"method={method}", f"seed={seed}"] for seed in SEEDS]
            for method in ("adapter", "multiview")
        }
        for name, runs in variants.items():
            found = [accuracies_after_training(location, flags) for flags in runs]
            for used, own in zip(SIGNALS_USED, zip(*found, strict=True), strict=True):
                spread = f"{min(own):.1f} to {max(own):.1f}"
                print(f"{name:11}{used:17}{statistics.mean(own):.1f} ({spread})", flush=True)


def write_with_validation(path: Path) -> Path:
    source = data_set("entailment")
    with (source / "pairs.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    validation = set(sorted({row["image"] for row in rows if row["split"] == "train"})[::5])
    (path.parent / "images").symlink_to(source / "images")
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(
            row | {"split": "val"} if row["image"] in validation else row for row in rows
        )
    return path


def accuracies_after_training(location: str, flags: list[str]) -> list[float]:
    """As `tuwen entail --pairs` gives it, without encoding the test rows again for each model."""
    tuwen("train", "--promote", "-w", location, *(f"--set=train.{flag}" for flag in flags))
    workspace = Workspace(location)
    snapshot = workspace.snapshot()
    unit, splits = workspace.models[snapshot.model_to_index()], Splits(workspace, snapshot.shards)
    model, backbone = read_model(unit), read_card(unit).backbone
    for_prior, labelled = entailment.entries_to_fit_on(splits.entries)
    prior = entailment.fit_prior(splits.features(backbone, for_prior))
    test = [entry for entry in splits.entries if entry.split == "test"]
    known, unknown = (
        entailment.pair_signals(model, prior, splits.features(backbone, own))
        for own in (labelled, test)
    )
    given = [entry.label for entry, _, _ in entailment.each_pair(test)]
    found = []
    for mask in SIGNALS_USED.values():
        thresholds = entailment.fit_thresholds(known * mask, labelled)
        labels = map(thresholds.label, thresholds.similarities(unknown * mask))
        found.append(100 * sum(a == b for a, b in zip(given, labels, strict=True)) / len(given))
    return found


if __name__ == "__main__":
    main()
