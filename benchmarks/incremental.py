"""20,000 imported posts and a stand-in backbone: what a small change, and no change, costs."""

import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.command import ROUNDS, median_seconds, timed
from benchmarks.stand_ins import append_posts, stand_in_settings

POSTS = 20_000
ADDED = POSTS // 100


def print_run(label: str, seconds: float, document: Any) -> None:
    steps = document["steps"].items()
    parts = (f"{name} {step['posts']} posts in {step['seconds']:.1f} s" for name, step in steps)
    print(f"{label}: {seconds:.1f} s; {', '.join(parts)}", flush=True)


def prefect_alone() -> float:
    """Python, Prefect's imports, its server and an empty flow, with nothing of a run."""
    program = (
        "from flows.server import prefect_server\nfrom prefect import flow\n"
        "with prefect_server(): flow(lambda: None, name='empty')()"
    )
    rounds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", program], check=True)
        rounds.append(time.perf_counter() - start)
    return statistics.median(rounds)


def model_libraries(*arguments: object) -> list[str]:
    command = [sys.executable, "-X", "importtime", "-m", "tuwen", *map(str, arguments)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    return sorted(imported & {"torch", "transformers", "openvino", "paddlex", "tokenizers"})


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        table = folder / "posts.csv"
        options = ["-w", folder / "workspace", *(f"--set={s}" for s in stand_in_settings(folder))]
        append_posts(table, range(POSTS))
        print_run("first run", *timed("run", table, *options))
        append_posts(table, range(POSTS, POSTS + ADDED))
        print_run("1% more", *timed("run", table, *options))
        print_run("nothing to do", *timed("run", table, *options))
        idle, prefect = median_seconds("run", table, *options), prefect_alone()
        print(f"nothing to do: {idle:.1f} s, {idle - prefect:.1f} s beyond Prefect's {prefect:.1f}")
        print(f"model libraries that it loads: {model_libraries('run', table, *options) or 'none'}")
        print(f"status: {median_seconds('status', *options):.2f} s")


if __name__ == "__main__":
    main()
