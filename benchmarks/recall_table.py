"""Recall figures of a table of scores, and several side by side."""

from collections.abc import Mapping
from typing import Any

from scipy import sparse

from modeling.engine import Floats
from modeling.metrics import Metrics, recall


def both_ways(scores: Floats, is_match: Any) -> Metrics:
    matches = sparse.csr_array(is_match)
    return Metrics(
        text_to_image=recall(scores.__getitem__, matches),
        image_to_text=recall(scores.T.__getitem__, matches.T),
    )


def print_recalls(rows: Mapping[str, Metrics]) -> None:
    print(f"{'':28}{'text→image R@1/5/10':>22}{'image→text R@1/5/10':>22}{'mean':>7}")
    for name, metrics in rows.items():
        ways = (metrics.text_to_image, metrics.image_to_text)
        cells = "".join(f"{f'{way.r1:.1f} / {way.r5:.1f} / {way.r10:.1f}':>22}" for way in ways)
        print(f"{name:28}{cells}{metrics.mean_recall:7.1f}")
