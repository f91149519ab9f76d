"""The whole search on a million made-up images: by HTTP, and as a command.

    python -m benchmarks.million [FOLDER] [--images N]

A workspace that is already in FOLDER is used again.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.command import median_seconds
from benchmarks.made_up_corpus import Language, make_workspace
from benchmarks.made_up_vectors import EVENTS
from benchmarks.serving import CLIENTS, measure

QUERIES = 300
MAX_WORDS = 36  # about 64 tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--images", type=int, default=1_000_000)
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch)
        if not (workspace := folder / "workspace").exists():
            folder.mkdir(exist_ok=True)
            seconds, tuning = make_workspace(folder, given.images)
            print(f"the index took {seconds:.0f} s: {tuning}")
        language, random = Language(), np.random.default_rng(0)
        words = language.draw(random, random.integers(EVENTS, size=QUERIES))
        queries = [language.spell(own[: random.integers(2, MAX_WORDS + 1)]) for own in words]
        longest = [language.spell(own[:MAX_WORDS]) for own in words]
        for name, texts, clients, asked in (
            ("images", queries, 1, {}),
            ("images, the longest queries", longest, 1, {}),
            ("48 images, as the page asks", queries, 1, {"k": 48}),
            ("posts", queries, 1, {"find": "posts"}),
            ("images of one site", queries, 1, {"site": "site7.example"}),
            (f"images, {CLIENTS} clients", queries, CLIENTS, {}),
        ):
            load = measure(workspace, texts, clients, QUERIES, **{"k": 10} | asked)
            print(f"\n{name}: {load}", flush=True)
        print(f"\n`tuwen search`: {median_seconds('search', queries[0], '-w', workspace):.2f} s")


if __name__ == "__main__":
    main()
