"""`multiview` and `soft-margin`, each beside the simpler loss that it extends, over three seeds.

    python -m benchmarks.methods multiview flickr8k-cn WORKSPACE [--split val] [--set KEY=VALUE]

The workspace is kept, so that a data set is encoded once. Choose settings with `--split val`.
"""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmarks.data import data_set
from corpus.records import Kind, Split
from corpus.settings import Settings, load_settings
from flows import steps
from modeling.metrics import Metrics, measure
from modeling.model_unit import UNTRAINED, WEIGHTS, read_card, read_model
from modeling.pairs import Splits

EXAMPLES = Path(__file__).parents[1] / "examples"
KINDS: dict[str, Kind] = {"flickr8k-cn": "image", "msrvtt": "video", "esc10": "audio"}
SIMPLER = {
    "multiview": ("cross-modal losses alone", ["views=0", "weight_text=0", "weight_media=0"]),
    "soft-margin": ("hard margin alone", ["margin_spread=0"]),
}


def train(workspace: str, settings: Settings, kind: Kind, split: Split) -> list[Metrics]:
    """The figures of the untrained model and of the trained one."""
    with steps.started(workspace, settings, create=True) as run:
        if not run.writer.snapshot.shards:
            steps.import_(run)
            steps.prepare(run)
        steps.train(run, promote=True)
        stored, snapshot = run.writer.workspace, run.writer.snapshot
    unit = stored.models[snapshot.trained]
    splits = Splits(stored, snapshot.shards)
    backbone, most = read_card(unit).backbone, settings.train.max_posts
    return [
        measure(read_model(unit, weights, kind), splits.load(own, split, most, kind)[1])
        for weights, own in {UNTRAINED: backbone.pretrained, WEIGHTS: backbone}.items()
    ]


def print_row(name: str, runs: Sequence[Metrics]) -> None:
    recalls, maps = [run.mean_recall for run in runs], [run.text_to_image.map for run in runs]
    cells = (f"{statistics.mean(x):.1f} ({min(x):.1f}–{max(x):.1f})" for x in (recalls, maps))
    print(f"{name:28}", *(f"{cell:>22}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=SIMPLER)
    parser.add_argument("data", choices=KINDS)
    parser.add_argument("workspace")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], dest="flags")
    given = parser.parse_args()
    kind = KINDS[given.data]
    example = EXAMPLES / f"{given.method}-{kind}.toml"
    example = example if example.exists() else EXAMPLES / f"{given.method}.toml"
    table = str(data_set(given.data) / "pairs.csv")

    print(f"{'mean (least–most)':28}", f"{'mean recall':>22}", f"{f'text→{kind} mAP':>22}")
    for name, changes in (SIMPLER[given.method], (given.method, [])):
        runs = []
        for seed in range(given.seeds):
            flags = [*given.flags, *(f"train.{change}" for change in (*changes, f"seed={seed}"))]
            settings = load_settings(example, ["ocr.enabled=false", *flags]).with_targets([table])
            untrained, trained = train(given.workspace, settings, kind, given.split)
            runs.append(trained)
        print_row(name, runs)
    print_row("untrained", [untrained])


if __name__ == "__main__":
    main()
