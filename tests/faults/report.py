"""A line for each trial, and the summary table."""

from collections import Counter
from textwrap import indent

KINDS = ("group", "parent", "worker", "crawler", "disk")


def line(result):
    verdict = "FAIL" if result.problems else "ok"
    lines = [f"{verdict:<4} {result.trial:<34} {result.seconds:5.1f} s  {result.note}"]
    if result.problems:
        option = "--repeat" if result.kind in KINDS else "--only"
        details = [*result.problems, f"again: python -m tests.faults {option} {result.trial}"]
        lines.append(indent("\n".join(details), " " * 7))
    return "\n".join(lines)


def summary(results):
    names = dict.fromkeys(result.scenario for result in results)
    groups = {name: [item for item in results if item.scenario == name] for name in names}
    rows = [("scenario", *KINDS, "failed", "s/trial")]
    for name, group in (groups | {"all": results}).items():
        kinds = Counter(item.kind for item in group)
        failed = sum(bool(item.problems) for item in group)
        mean = sum(item.seconds for item in group) / max(1, len(group))
        rows.append((name, *(kinds[kind] for kind in KINDS), failed, f"{mean:.1f}"))
    return "\n".join(
        f"{name:<16}" + "".join(f"{cell:>9}" for cell in cells) for name, *cells in rows
    )
