"""An evaluation's figures as people read them, for the terminal and for the report."""

from typing import NamedTuple

from modeling.bootstrap import Interval
from modeling.evaluation import Evaluation

NAMES = {
    "r1": "R@1",
    "r5": "R@5",
    "r10": "R@10",
    "median_rank": "median rank",
    "map": "mAP",
    "p1": "P@1",
    "p5": "P@5",
    "p10": "P@10",
}
FEW_POSTS = 30


class Cell(NamedTuple):
    value: str
    interval: str


class Row(NamedTuple):
    name: str
    live: Cell
    untrained: Cell
    gain: Cell
    verdict: str
    """`better` or `worse` if the gain's interval leaves out zero, and else empty."""


class Table(NamedTuple):
    direction: str
    """Its name in the JSON."""
    title: str
    rows: list[Row]


def tables_of(evaluation: Evaluation) -> list[Table]:
    kind, other = evaluation.kind, evaluation.counterpart
    titles = {"text_to_image": f"{other} → {kind}", "image_to_text": f"{kind} → {other}"}
    return [Table(way, title, _rows(evaluation, way)) for way, title in titles.items()]


def _rows(evaluation: Evaluation, direction: str) -> list[Row]:
    live, untrained = (getattr(m, direction) for m in (evaluation.metrics, evaluation.untrained))
    bounds = [getattr(own, direction) for _, own in evaluation.intervals]
    return [
        _row(name, getattr(live, figure), getattr(untrained, figure), [b[figure] for b in bounds])
        for figure, name in NAMES.items()
    ]


def mean_recall_row(evaluation: Evaluation) -> Row:
    intervals = [bounds.mean_recall for _, bounds in evaluation.intervals]
    live, untrained = evaluation.metrics.mean_recall, evaluation.untrained.mean_recall
    return _row("mean recall", live, untrained, intervals)


def remarks(evaluation: Evaluation) -> list[str]:
    said = []
    if evaluation.dropped:
        said.append(f"{evaluation.dropped} more were dropped as reposts of training posts.")
    if evaluation.posts < FEW_POSTS:
        said.append(f"With under {FEW_POSTS} posts, even the intervals are only rough.")
    return said


def _row(name: str, live: float, untrained: float, intervals: list[Interval]) -> Row:
    values, formats = (live, untrained, live - untrained), (".1f", ".1f", "+z.1f")
    ours, theirs, gain = (
        Cell(f"{value:{form}}", f"[{low:{form}}, {high:{form}}]")
        for value, (low, high), form in zip(values, intervals, formats, strict=True)
    )
    low, high = (round(bound, 6) for bound in intervals[2])
    up, down = ("worse", "better") if name == NAMES["median_rank"] else ("better", "worse")
    return Row(name, ours, theirs, gain, up if low > 0 else down if high < 0 else "")
