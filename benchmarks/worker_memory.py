"""The memory of the largest process, as `prepare` and `train` go through many images.

python -m benchmarks.worker_memory [--images 20000] [--mix thumbnails] [--stand-in]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import costs
from benchmarks.command import TUWEN, tuwen
from benchmarks.shard_speed import write_table
from benchmarks.web_images import MIXES, web_images
from tests.parts import make_tiny_backbone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--mix", choices=MIXES, default="thumbnails")
    parser.add_argument("--stand-in", action="store_true", help="a tiny backbone, beside real OCR")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        options = ["-w", f"{folder}/workspace"]
        if given.stand_in:
            options += ["--set", f"backbone.name={make_tiny_backbone(Path(folder, 'backbone'))}"]
        tuwen("import", write_table(folder, web_images(given.images, given.mix)), *options)
        for step in ("prepare", "train"):
            cost, _ = costs.run(*TUWEN, step, *options)
            tenths = [
                int(max(some, default=0)) for some in np.array_split(cost.largest_process, 10)
            ]
            print(f"{step}: {cost.seconds:.0f} s; MB in each tenth of it: {tenths}", flush=True)


if __name__ == "__main__":
    main()
