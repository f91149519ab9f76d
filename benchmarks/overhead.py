"""What Beam, Dask and Prefect add: `tuwen run` beside its own steps on a bare pool of processes.

python -m benchmarks.overhead [--every N]     # every Nth of the sites' posts; real models
"""

import argparse
import sys
from collections.abc import Sequence
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import costs
from benchmarks.command import TUWEN
from benchmarks.data import site_posts, write_posts
from benchmarks.workers import workers
from corpus.machine import cores
from corpus.settings import load_settings
from corpus.workspace import Workspace
from flows import steps
from pipelines.tasks import Task


class BareRunner:
    def __init__(self) -> None:
        self.workers, self.pool = cores(), workers()

    def run(self, label: str, tasks: Sequence[Task]) -> None:
        list(self.pool.map(methodcaller("run", 1), tasks))


def run_bare(table: str, workspace: str) -> None:
    runner, settings = BareRunner(), load_settings().with_targets([table])
    with runner.pool, Workspace(workspace).writing(create=True) as writer:
        run = steps.Run(writer, runner, settings)
        for step in (steps.import_, steps.prepare, steps.train_if_due, steps.embed, steps.index):
            step(run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1)
    posts = site_posts()[:: parser.parse_args().every]
    script = "import sys; from benchmarks.overhead import run_bare; run_bare(*sys.argv[1:])"
    with TemporaryDirectory() as folder:
        table = write_posts(Path(folder, "posts.jsonl"), posts)
        whole, _ = costs.run(*TUWEN, "run", table, "-w", f"{folder}/whole")
        bare, _ = costs.run(sys.executable, "-c", script, table, f"{folder}/bare")
    print(f"tuwen run: {whole}\nits steps alone: {bare}")
    print(f"Beam, Dask and Prefect add {whole.seconds / bare.seconds - 1:.1%}")


if __name__ == "__main__":
    main()
