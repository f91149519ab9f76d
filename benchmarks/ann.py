"""The vector index alone, beside autofaiss at the same recall, on made-up vectors and text queries.

    python -m benchmarks.ann PYTHON_WITH_AUTOFAISS [--images N]

Each side builds in one process and searches in another, by `ann_side`.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.made_up_vectors import World

QUERIES, K = 1000, 10
SIDE = Path(__file__).with_name("ann_side.py")


def write_data(folder: Path, images: int) -> None:
    """The true neighbours are those of the uncompressed vectors."""
    world, rows, scores, start = World(), [], [], 0
    queries = world.queries(QUERIES).texts
    (folder / "vectors").mkdir()
    for number, drawn in enumerate(world.corpus(images)):
        np.save(folder / "vectors" / f"{number:05}.npy", drawn.images)
        products = queries @ drawn.images.T
        best = np.argpartition(products, -K)[:, -K:]
        rows.append(start + best)
        scores.append(np.take_along_axis(products, best, 1))
        start += len(drawn.images)
    best = np.argpartition(np.hstack(scores), -K)[:, -K:]
    np.savez(
        folder / "queries.npz", queries=queries, truth=np.take_along_axis(np.hstack(rows), best, 1)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--images", type=int, default=1_000_000)
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        write_data(Path(folder), given.images)
        for side, python in (("tuwen", sys.executable), ("autofaiss", given.python)):
            for task in ("build", "search"):
                done = subprocess.run(
                    [python, SIDE, side, task, folder], stdout=subprocess.PIPE, check=True
                )
                print(side, task, json.loads(done.stdout.splitlines()[-1]), flush=True)


if __name__ == "__main__":
    main()
