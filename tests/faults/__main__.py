"""Kill commands and fill their disk, then check that the same command finishes with the same result."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.faults import report
from tests.faults.harness import JOBS, carry_out
from tests.faults.plan import parse_trial, plan
from tests.faults.scenarios import SCENARIOS
from tests.faults.server import Server


def read_options():
    parser = argparse.ArgumentParser("python -m tests.faults", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add(
        "--only",
        nargs="+",
        choices=SCENARIOS,
        default=list(SCENARIOS),
        metavar="SCENARIO",
        help=", ".join(SCENARIOS),
    )
    add("--kills", type=int, help="group kills in all; the other faults keep in proportion")
    add("--jobs", type=int, default=JOBS, help="scenarios at a time")
    add("--repeat", nargs="+", type=parse_trial, metavar="TRIAL", help="just these, as printed")
    add("--no-mount", action="store_true", help="simulate the full disk")
    return parser.parse_args()


def main():
    options, started = read_options(), time.monotonic()
    trials = {} if options.repeat else plan(options.only, options.seed, options.kills)
    for name, trial in options.repeat or ():
        trials.setdefault(name, []).append(trial)
    folder = Path(tempfile.mkdtemp(prefix="tuwen-faults-"))
    with Server(folder) as server:
        results = carry_out(server, trials, options.jobs, may_mount=not options.no_mount)
    print(f"\n{report.summary(results)}\n\nseed {options.seed}, {time.monotonic() - started:.0f} s")
    if any(result.problems for result in results):
        print(f"the failed trials' workspaces are in {folder}/*/failed")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
