"""`transition` beside a common space with the same extractors: mAP both ways.

    python -m benchmarks.transition eurosat WORKSPACE [--split val] [--set KEY=VALUE]

`eurosat` trains the network from scratch, with one seed; `sketchy` trains heads on the backbone's
features, with three. The workspace is kept. Choose settings with `--split val`.
"""

import argparse
import csv
import statistics
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.data import data_set
from benchmarks.methods import EXAMPLES
from corpus.machine import cache_folder
from corpus.records import Split
from corpus.settings import Settings, load_settings
from flows import steps
from modeling.metrics import Metrics, measure_ways
from modeling.model_unit import UNTRAINED, WEIGHTS, read_card, read_transition
from modeling.pairs import Splits
from modeling.sides import SideSource, matched

RUNS = {"eurosat": ("transition.toml", 1), "sketchy": ("transition-pretrained.toml", 3)}
RED = 3


def divided_eurosat() -> Path:
    """`image_b` is a tile's red band, and `image` its twelve others."""
    source, folder = data_set("eurosat"), cache_folder("benchmarks/eurosat-divided")
    with (source / "pairs.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    lines = ["image,image_b,label,split"]
    for number, row in enumerate(rows):
        tile = tifffile.imread(source / row["image"]).transpose(2, 0, 1)
        tifffile.imwrite(folder / f"{number}a.tif", np.delete(tile, RED, axis=0))
        tifffile.imwrite(folder / f"{number}b.tif", tile[RED])
        lines.append(f"{number}a.tif,{number}b.tif,{row['label']},{row['split']}")
    (folder / "pairs.csv").write_text("\n".join(lines), "utf-8")
    return folder


def train(workspace: str, settings: Settings, split: Split) -> list[Metrics]:
    """The figures of the untrained model and of the trained one."""
    with steps.started(workspace, settings, create=True) as run:
        steps.import_(run)
        steps.prepare(run)
        steps.train(run, promote=True)
        stored, snapshot = run.writer.workspace, run.writer.snapshot
    unit = stored.models[snapshot.trained]
    source = SideSource(stored.store, Splits(stored, snapshot.shards), read_card(unit).backbone)
    sides = source.load(matched(source.rows_of(split, {})), settings.train)
    models = (read_transition(unit, weights) for weights in (UNTRAINED, WEIGHTS))
    return [measure_ways(sides.directions(model)) for model in models]


def print_row(name: str, runs: list[Metrics]) -> None:
    both = ([run.text_to_image.map for run in runs], [run.image_to_text.map for run in runs])
    cells = (f"{statistics.mean(x):.1f} ({min(x):.1f}–{max(x):.1f})" for x in both)
    print(f"{name:24}", *(f"{cell:>22}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=RUNS)
    parser.add_argument("workspace")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--set", action="append", default=[], dest="flags")
    given = parser.parse_args()
    example, seeds = RUNS[given.data]
    folder = divided_eurosat() if given.data == "eurosat" else data_set(given.data)

    print(f"{'mAP, mean (least–most)':24}", f"{'image→image_b':>22}", f"{'image_b→image':>22}")
    for name, is_common in (("transition", False), ("common space", True)):
        runs = []
        for seed in range(seeds):
            flags = [*given.flags, f"train.common_space={is_common}", f"train.seed={seed}"]
            settings = load_settings(EXAMPLES / example, flags)
            runs.append(
                train(
                    given.workspace, settings.with_targets([str(folder / "pairs.csv")]), given.split
                )
            )
        print_row(name, [trained for _, trained in runs])
    print_row("untrained", [untrained for untrained, _ in runs])


if __name__ == "__main__":
    main()
