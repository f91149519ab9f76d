"""The same posts taken in over 365 nights and in one run: what the next night then costs."""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.command import median_seconds, timed, tuwen
from benchmarks.stand_ins import append_posts, stand_in_settings
from corpus.settings import load_settings
from flows import steps

NIGHTS = 365
POSTS_A_NIGHT = 20


def run_nights(workspace: Path, tables: list[Path], flags: list[str]) -> list[float]:
    """The steps of a run, in one process, to spare 365 starts of Python and Prefect."""
    settings = load_settings(flags=[*flags, "beam.workers=1"])
    seconds = []
    with steps.started(str(workspace), settings, create=True) as run:
        for table in tables:
            start = time.perf_counter()
            table.replace(drop := table.with_name("tonight.csv"))
            run.settings = settings.with_targets([str(drop)])
            for step in (
                steps.import_,
                steps.prepare,
                steps.train_if_due,
                steps.embed,
                steps.index,
            ):
                step(run)
            seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        flags = [*stand_in_settings(folder), "train.epochs=0"]
        options = [f"--set={flag}" for flag in (*flags, "train.retrain_growth=9")]
        tables = [folder / f"night-{night}.csv" for night in range(NIGHTS + 1)]
        for night, table in enumerate(tables):
            append_posts(table, range(night * POSTS_A_NIGHT, (night + 1) * POSTS_A_NIGHT))
        append_posts(folder / "all.csv", range(NIGHTS * POSTS_A_NIGHT))
        seconds = run_nights(folder / "nightly", tables[:-1], flags)
        first, last = median(seconds[:30]), median(seconds[-30:])
        print(
            f"a night's steps: {first:.2f} s in the first month, {last:.2f} s in the last",
            flush=True,
        )
        tuwen("run", folder / "all.csv", "-w", folder / "at once", *options)
        for kind in ("nightly", "at once"):
            here = ["-w", folder / kind, *options]
            size = sum(path.stat().st_size for path in (folder / kind).rglob("*") if path.is_file())
            print(
                f"{kind}: {len(tuwen('status', *here)['batches'])} batches, {size / 1e6:.0f} MB; "
                f"next night {timed('run', tables[-1], *here)[0]:.1f} s, "
                f"status {median_seconds('status', *here):.2f} s, "
                f"search {median_seconds('search', '一丁', *here):.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
