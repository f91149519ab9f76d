"""The vector index alone, beside autofaiss at the same recall, on made-up vectors and text queries.

    python -m benchmarks.ann PYTHON_WITH_AUTOFAISS [--images N]

Each side builds in one process and searches in another, by `ann_side`.
"""

import argparse
import json
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.made_up_vectors import World

QUERIES, K, ROUNDS = 1000, 10, 15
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


def compare_searches(pythons: dict[str, str], folder: str) -> None:
    """The sides take turns, so that whatever else the machine does slows both alike."""
    rounds: dict[str, list[dict[str, float]]] = {side: [] for side in pythons}
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        searchers = {
            side: stack.enter_context(
                subprocess.Popen([python, SIDE, side, "search", folder], **pipes)
            )
            for side, python in pythons.items()
        }
        for _ in range(1 + ROUNDS):
            for side, searcher in searchers.items():
                print(file=searcher.stdin, flush=True)
                rounds[side].append(json.loads(searcher.stdout.readline()))
    for side, (_, *own) in rounds.items():  # in the first, the other side is still tuning
        rates = sorted(figures["queries/s"] for figures in own)
        summary = {"queries/s": statistics.median(rates), "range": (rates[0], rates[-1])}
        print(side, "search", own[-1] | summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--images", type=int, default=1_000_000)
    given = parser.parse_args()
    pythons = {"tuwen": sys.executable, "autofaiss": given.python}
    with TemporaryDirectory() as folder:
        write_data(Path(folder), given.images)
        for side, python in pythons.items():
            command = [python, SIDE, side, "build", folder]
            done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
            print(side, "build", json.loads(done.stdout.splitlines()[-1]), flush=True)
        compare_searches(pythons, folder)


if __name__ == "__main__":
    main()
