"""Run a model as tuwen's jobs do, in a one-thread process on each core."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from corpus.machine import cores

CHUNK = 16

Work = Callable[[Sequence[Any]], Any]


def workers() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(cores(), get_context("spawn"))


def spread_over(pool: ProcessPoolExecutor, work: Work) -> Work:
    def spread(inputs: Sequence[Any]) -> list[Any]:
        size = min(CHUNK, -(-len(inputs) // cores()))
        chunks = (inputs[start : start + size] for start in range(0, len(inputs), size))
        return [result for results in pool.map(work, chunks) for result in results]

    return spread


def in_turns(
    sides: Sequence[Work], inputs: Sequence[Any], turns: int
) -> list[tuple[list[Any], float]]:
    """Each side's results and inputs a second. Taking turns, they meet the same machine."""
    results, seconds = [[] for _ in sides], [0.0] * len(sides)
    for side in sides:
        side(inputs[: 2 * cores()])  # loads its models
    for turn in range(turns):
        some = inputs[len(inputs) * turn // turns : len(inputs) * (turn + 1) // turns]
        for number, side in enumerate(sides):
            start = time.perf_counter()
            results[number].extend(side(some))
            seconds[number] += time.perf_counter() - start
    return [(own, len(inputs) / spent) for own, spent in zip(results, seconds, strict=True)]
