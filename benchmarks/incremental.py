"""20,000 imported posts and a stand-in backbone: what a small change, and no change, costs."""

import random
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.command import tuwen
from tests.parts import make_tiny_backbone, picture

POSTS = 20_000
ADDED = POSTS // 100
ROUNDS = 5
CHARACTERS = [chr(0x4E00 + number) for number in range(1500)]


def append_posts(table: Path, numbers: range) -> None:
    with table.open("a", encoding="utf-8") as file:
        if not file.tell():
            file.write("image,title,text\n")
        for number in numbers:
            (table.parent / f"{number}.jpg").write_bytes(picture(number))
            text = "".join(random.Random(number).choices(CHARACTERS, k=312))
            file.write(f"{number}.jpg,{text[:12]},{text[12:]}\n")
    time.sleep(2)  # a file that has only just changed is read again by the next import


def timed(*arguments: object) -> tuple[float, Any]:
    start = time.perf_counter()
    document = tuwen(*arguments)
    return time.perf_counter() - start, document


def median_seconds(*arguments: object) -> float:
    return statistics.median(timed(*arguments)[0] for _ in range(ROUNDS))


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


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        table, backbone = folder / "posts.csv", make_tiny_backbone(folder / "backbone")
        settings = (f"backbone.name={backbone}", "ocr.enabled=false")
        options = ["-w", folder / "workspace", *(f"--set={setting}" for setting in settings)]
        append_posts(table, range(POSTS))
        print_run("first run", *timed("run", table, *options))
        append_posts(table, range(POSTS, POSTS + ADDED))
        print_run("1% more", *timed("run", table, *options))
        print_run("nothing to do", *timed("run", table, *options))
        idle, prefect = median_seconds("run", table, *options), prefect_alone()
        print(f"nothing to do: {idle:.1f} s, {idle - prefect:.1f} s beyond Prefect's {prefect:.1f}")
        print(f"status: {median_seconds('status', *options):.2f} s")


if __name__ == "__main__":
    main()
