"""20,000 imported posts and a stand-in backbone: what a small change, and no change, costs."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.command import median_seconds, timed
from benchmarks.stand_ins import append_posts, stand_in_settings

POSTS = 20_000
ADDED = POSTS // 100


def print_run(label: str, seconds: float, document: Any) -> None:
    steps = document["steps"].items()
    parts = (f"{name} {step['posts']} posts in {step['seconds']:.1f} s" for name, step in steps)
    print(f"{label}: {seconds:.1f} s; {', '.join(parts)}", flush=True)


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
        print(f"nothing to do: {median_seconds('run', table, *options):.1f} s")
        print(f"model libraries that it loads: {model_libraries('run', table, *options) or 'none'}")
        print(f"status: {median_seconds('status', *options):.2f} s")


if __name__ == "__main__":
    main()
