"""What Beam, Dask and Prefect add: `tuwen run` beside its own steps on a bare pool of processes.

python -m benchmarks.overhead [TABLE]     # by default Flickr8k-CN, with the real models
"""

import sys
from collections.abc import Sequence
from operator import methodcaller
from tempfile import TemporaryDirectory

from benchmarks import costs
from benchmarks.command import TUWEN
from benchmarks.data import data_set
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


def main(table: str | None = None) -> None:
    table = table or str(data_set("flickr8k-cn") / "pairs.csv")
    script = "import sys; from benchmarks.overhead import run_bare; run_bare(*sys.argv[1:])"
    with TemporaryDirectory() as folder:
        whole, _ = costs.run(*TUWEN, "run", table, "-w", f"{folder}/whole")
        bare, _ = costs.run(sys.executable, "-c", script, table, f"{folder}/bare")
    print(f"tuwen run: {whole}\nits steps alone: {bare}")
    print(f"Beam, Dask and Prefect add {whole.seconds / bare.seconds - 1:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
