"""Carry out a plan, several scenarios at a time."""

import os
from concurrent.futures import ThreadPoolExecutor

from tests.faults import report
from tests.faults.stage import play

# A command spends about a third of its time waiting.
JOBS = len(os.sched_getaffinity(0)) + 1


def carry_out(server, plan, jobs=JOBS, may_mount=True):
    """A scenario's trials take turns, since they share its site's port."""

    def results_of(name):
        results = []
        for result in play(server, name, plan[name], may_mount):
            print(report.line(result) + "\n", end="", flush=True)
            results.append(result)
        return results

    pool = ThreadPoolExecutor(jobs)
    try:
        return [result for results in pool.map(results_of, plan) for result in results]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # on Ctrl-C, the server's end stops them
