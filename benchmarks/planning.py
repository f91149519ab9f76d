"""What each step costs the driver as the corpus grows: time, memory and requests to the store.

    python -m benchmarks.planning [FOLDER] [--posts 100000 1000000]

The steps are the real ones, each in a process of its own. Their tasks' units are made up (see
`planning_units`), in another process, and are not counted. Those in FOLDER are used again.
"""

import argparse
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial, wraps
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.planning_units import StandInRunner, commit_batch, link_unit
from benchmarks.stand_ins import append_posts
from corpus.batches import MAX_POSTS
from corpus.parquet import to_parquet
from corpus.posts import read_posts, to_table
from corpus.reports import add_batch
from corpus.settings import Settings, load_settings
from corpus.store import Store
from corpus.units import Units
from corpus.workspace import Workspace
from flows import steps
from modeling.fitting import model_name
from modeling.model_unit import read_card
from modeling.pairs import Splits
from modeling.weights import OCR_FILES
from pipelines import embed, prepare  # noqa: F401  so that no step's time is that of imports
from pipelines.importing import step  # noqa: F401
from retrieval.step import build_index
from tuwen.status import read_status

FIRST_POSTS, FEW_POSTS, TRAINED_POSTS = 100, 10, 10_000
REQUESTS = ("read", "size", "list", "walk", "put", "delete")


class Cost(NamedTuple):
    seconds: float
    """Of the driver's CPU."""
    memory: int
    """Its peak, above what it held before the step."""
    requests: int
    read: int
    tasks: int
    """The bytes of its largest job."""


def settings_in(folder: Path) -> Settings:
    """No model is loaded, so empty files do for their weights."""
    ocr = [f"ocr/{part}/{name}" for part in ("det", "rec") for name in OCR_FILES]
    for file in (folder / name for name in ("backbone/config.json", *ocr)):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    flags = [f"backbone.name={folder / 'backbone'}", f"ocr.model_dir={folder / 'ocr'}"]
    flags += ["backbone.engine=torch", "index.recall=1", "train.retrain_growth=1e9"]
    return load_settings(flags=[*flags, "train.min_posts=1000000000"])


def import_few(run: steps.Run, folder: Path) -> None:
    if not (table := folder / "few" / "posts.csv").exists():
        table.parent.mkdir()
        append_posts(table, range(FEW_POSTS))
    run.settings = run.settings.with_targets([str(table)])
    assert steps.import_(run).posts in (0, FEW_POSTS)


def choose_training_posts(run: steps.Run, _: Path) -> None:
    workspace, snapshot = run.writer.workspace, run.writer.snapshot
    backbone = read_card(workspace.models[snapshot.model_to_index()]).backbone
    splits = Splits(workspace, snapshot.shards)
    model_name(snapshot, backbone, run.settings.train, splits)
    splits.load(backbone, "val", TRAINED_POSTS)


def index(run: steps.Run, _: Path) -> None:
    model = run.writer.snapshot.model_to_index()
    build_index(run.writer, model, run.settings.index, partial(run.runner.run, "index"))


def whole_run(run: steps.Run, folder: Path) -> None:
    import_few(run, folder)
    for work in (steps.prepare, steps.train_if_due, steps.embed):
        work(run)
    index(run, folder)


def night(run: steps.Run, folder: Path) -> None:
    add_batch(run.writer, commit_batch(run.writer.workspace.batches, -1))
    whole_run(run, folder)


STEPS: dict[str, Callable[[steps.Run, Path], object]] = {
    f"import {FEW_POSTS} new posts": import_few,
    "prepare everything": lambda run, _: steps.prepare(run),
    "embed everything": lambda run, _: steps.embed(run),
    f"choose and load {TRAINED_POSTS:,} training posts": choose_training_posts,
    "index everything": index,
    "a run with nothing new": whole_run,
    f"a run with {MAX_POSTS:,} new posts": night,
    "status": lambda run, _: read_status(run.writer.workspace, run.settings),
}


def lay_out(folder: Path, posts: int) -> None:
    """A model of a few posts, and batches that no step has seen."""
    shutil.rmtree(folder / "workspace", ignore_errors=True)
    workspace, kept = Workspace(str(folder / "workspace")), folder / "kept"
    with workspace.writing() as writer, closing(StandInRunner(kept)) as runner:
        add_batch(writer, commit_batch(workspace.batches, 0, FIRST_POSTS))
        run = steps.Run(writer, runner, settings_in(folder))
        steps.prepare(run)
        steps.train(run)
        listed, batches = kept / "batches.txt", Units(Store(str(kept)), "batches")
        names = listed.read_text().split() if listed.exists() else []
        count = posts // MAX_POSTS
        names += [commit_batch(batches, number + 1) for number in range(len(names), count)]
        listed.write_text("\n".join(names))
        for name in names[:count]:
            link_unit(kept / "batches" / name, folder / "workspace/batches" / name)
        add_batch(writer, *names[:count])


def measure(folder: Path, name: str) -> Cost:
    sizes = [0, 0]

    def counted(request: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(request)
        def count(*arguments: Any, **options: Any) -> Any:
            answer = request(*arguments, **options)
            if threading.current_thread() is threading.main_thread():  # not the lease's renewal
                sizes[:] = sizes[0] + 1, sizes[1] + (len(answer) if type(answer) is bytes else 0)
            return answer

        return count

    workspace = Workspace(str(folder / "workspace"))
    with workspace.writing() as writer, closing(StandInRunner(folder / "kept")) as runner:
        run = steps.Run(writer, runner, settings_in(folder))
        _warm_up(workspace)
        for request in REQUESTS:
            setattr(Store, request, counted(getattr(Store, request)))
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, start = _peak(), time.process_time()
        STEPS[name](run, folder)
        return Cost(time.process_time() - start, _peak() - before, *sizes, runner.largest_job)


def _warm_up(workspace: Workspace) -> None:
    """Arrow loads pandas, and starts its threads and its allocator, when it is first used."""
    to_parquet(to_table(read_posts(workspace.batches[workspace.snapshot().batches[0]])))


def _peak() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10


def _apart(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        return process.submit(work, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--posts", type=int, nargs="+", default=[100_000, 1_000_000])
    given = parser.parse_args()
    print(f"Each process holds {_peak() / 1e6:.0f} MB before its step.\n")
    print("| posts | step | CPU, s | more memory, MB | requests | read, MB | largest job, MB |")
    print("|---|---|---|---|---|---|---|", flush=True)
    with TemporaryDirectory() as scratch:
        folder = (given.folder or Path(scratch)).resolve()
        for posts in given.posts:
            _apart(lay_out, folder, posts)
            for name in STEPS:
                cost = _apart(measure, folder, name)
                print(
                    f"| {posts:,} | {name} | {cost.seconds:.1f} | {cost.memory / 1e6:.0f} "
                    f"| {cost.requests:,} | {cost.read / 1e6:.0f} | {cost.tasks / 1e6:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
