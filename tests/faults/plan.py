"""Which trials there are, and at which seeded moments they strike."""

import math
import random
import re
from itertools import accumulate
from typing import NamedTuple

from tests.faults.hook.sitecustomize import PAGE
from tests.faults.orders import Fault
from tests.faults.scenarios import SCENARIOS


class Draw(NamedTuple):
    """A fault whose moment is yet to be drawn, since that takes the undisturbed run."""

    kind: str
    measure: str
    seed: str

    def faults(self, undisturbed):
        """Endless: the next stands in for one that missed."""
        choices = _choices(self.kind, self.measure, undisturbed)
        order = random.Random(self.seed)
        while True:
            amount = choices[int(order.random() * len(choices))]
            yield Fault(kind=self.kind, measure=self.measure, amount=amount)


class Exactly(NamedTuple):
    fault: Fault

    def faults(self, _):
        yield self.fault


def plan(names, seed, kills=None):
    """The trials of each scenario. `kills` group kills are shared out, and the rest keep in step."""
    weights = [SCENARIOS[name].faults["group"] for name in names]
    scale = 1 if kills is None else kills / sum(weights)
    marks = [round(mark * scale) for mark in accumulate(weights, initial=0)]
    trials = {}
    for at, name in enumerate(names):
        counts = {kind: math.ceil(n * scale) for kind, n in SCENARIOS[name].faults.items()}
        counts["group"] = marks[at + 1] - marks[at]
        trials[name] = [
            Draw(
                kind, "room" if kind == "disk" else ("op", "ms")[n % 2], f"{seed} {name} {kind} {n}"
            )
            for kind, number in counts.items()
            for n in range(number)
        ]
    return {name: draws for name, draws in trials.items() if draws}


def parse_trial(text):
    """A trial as it is printed, such as `train:group:op=7`."""
    match = re.fullmatch(r"([\w-]+):(\w+):(\w+)=(\d+)", text)
    if not match or match[1] not in SCENARIOS:
        raise ValueError(text)
    return match[1], Exactly(Fault(kind=match[2], measure=match[3], amount=match[4]))


def _choices(kind, measure, undisturbed):
    operations = undisturbed.operations
    if measure == "room":
        return range(0, max(accumulate(item.growth for item in operations)), PAGE)
    if kind in ("worker", "crawler"):
        operations = [item for item in operations if item.role == kind]
    if not operations:
        raise LookupError(f"no {kind} process wrote to the workspace")
    if measure == "op":
        return range(1, len(operations) + 1)
    # A worker is to die in the middle of its job, not while it starts or idles.
    start = operations[0].seconds if kind == "worker" else 0
    end = operations[-1].seconds if kind in ("worker", "crawler") else undisturbed.seconds
    return range(int(start * 1000), int(end * 1000) + 1)
