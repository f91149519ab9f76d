"""What must hold after a fault. Each check yields what it finds wrong."""

import json
import re
from collections import Counter
from dataclasses import dataclass

from tests.faults.orders import Ending, Fault
from tests.faults.storage import in_flight, unit_of, work_done

TOLERANCE = 1e-3
HITS = 20
# The crawl journals every 16 responses, and has up to 32 more in flight.
MAX_REFETCHED = 16 + 32
FULL_DISK = re.compile(r"no space left|disk is full", re.IGNORECASE)
RECORD = (
    "id",
    "url",
    "aliases",
    "source",
    "title",
    "text",
    "author",
    "published",
    "images",
    "label",
    "split",
)
COUNTS = ("posts", "images", "indexed_posts", "indexed_images")


@dataclass(frozen=True)
class Outcome:
    """A command that was left to finish, and what the workspace then gave."""

    command: Ending
    sent: list[str]
    status: dict
    files: set[str] | None
    """Only where they must be the same."""
    holding: list[str]
    """Files that hold what was to be forgotten."""
    follow_up: Ending | None
    posts: list[dict]
    hits: dict[tuple[str, str], list[dict]]
    """By what is to be found, and the query."""


@dataclass(frozen=True)
class Evidence:
    fault: Fault
    disturbed: Ending
    sent: list[str]
    committed: set[str]
    rerun: Outcome
    reference: Outcome


def problems(evidence):
    return [f"{check.__name__}: {found}" for check in CHECKS for found in check(evidence)]


def unfinished(ending):
    if ending.hung:
        yield f"hung for {ending.seconds:.0f} s"
    if ending.survivors:
        yield f"left running: {ending.survivors}"


def undisturbed(ending):
    yield from unfinished(ending)
    if ending.code or "Traceback" in ending.stderr:
        yield last_words(ending)


def last_words(ending):
    return f"exit {ending.code}, saying:\n" + "\n".join(ending.stderr.splitlines()[-15:])


def processes(evidence):
    yield from unfinished(evidence.disturbed)


def message(evidence):
    """A command that outlives the fault either gets over it or says what went wrong."""
    ending, kind = evidence.disturbed, evidence.fault.kind
    if kind in ("group", "parent"):
        return
    is_clear = FULL_DISK.search(ending.stderr) if kind == "disk" else "error: " in ending.stderr
    if "Traceback" in ending.stderr or ending.code < 0 or (ending.code and not is_clear):
        yield last_words(ending)


def records(evidence):
    got, wanted = (
        Counter(json.dumps([post.get(key) for key in RECORD], ensure_ascii=False) for post in posts)
        for posts in (evidence.rerun.posts, evidence.reference.posts)
    )
    if got != wanted:
        yield f"missing {_some(wanted - got)}, extra {_some(got - wanted)}"


def status(evidence):
    got, wanted = (
        {key: found[key] for key in COUNTS} | {"set_aside": len(found["set_aside"])}
        for found in (evidence.rerun.status, evidence.reference.status)
    )
    if got != wanted:
        yield f"{got}, not {wanted}"


def hits(evidence):
    for (find, query), wanted in evidence.reference.hits.items():
        got = evidence.rerun.hits.get((find, query), [])
        fields = ("sha256", "ocr") if find == "images" else ("url", "title")
        ours, theirs = (
            [(tuple(hit[key] for key in fields), hit["score"]) for hit in found]
            for found in (got, wanted)
        )
        if not _rank_alike(ours, theirs):
            first = next(((a, b) for a, b in zip(ours, theirs, strict=False) if a != b), None)
            yield f'{find} for "{query}": {len(ours)} against {len(theirs)}, first unlike {first}'
            return


def remade(evidence):
    puts = (item.path for item in evidence.rerun.command.operations if item.action == "put")
    if again := set(map(unit_of, puts)) & evidence.committed:
        yield _some(again)


def work(evidence):
    disturbed, rerun, reference = evidence.disturbed.operations, evidence.rerun, evidence.reference
    done = work_done(disturbed + rerun.command.operations)
    allowed = work_done(reference.command.operations + in_flight(disturbed))
    if excess := done - allowed:
        yield f"{dict(excess)} more than the undisturbed run and what was in flight"
    if rerun.follow_up:
        left = work_done(rerun.follow_up.operations) - work_done(reference.follow_up.operations)
        if left:
            yield f"{dict(left)} left for the next step to make"


def refetched(evidence):
    again = Counter(evidence.sent + evidence.rerun.sent) - Counter(
        {*evidence.sent, *evidence.rerun.sent}
    )
    if again.total() > MAX_REFETCHED:
        yield f"{again.total()} posts and images were sent again; the bound is {MAX_REFETCHED}"


def files(evidence):
    got, wanted = evidence.rerun.files, evidence.reference.files
    if got != wanted:
        yield f"missing {_some(wanted - got)}, extra {_some(got - wanted)}"


def forgotten(evidence):
    if evidence.rerun.holding:
        yield f"the phrase is still in {_some(evidence.rerun.holding)}"


CHECKS = (processes, message, records, status, hits, remade, work, refetched, files, forgotten)


def _rank_alike(ours, theirs):
    if len(ours) != len(theirs) or any(
        abs(a - b) > TOLERANCE for (_, a), (_, b) in zip(ours, theirs, strict=True)
    ):
        return False
    # A tie at the end of a full list may have let in other items.
    cut = theirs[-1][1] if len(theirs) == HITS else float("inf")
    ours, theirs = dict(ours), dict(theirs)
    return len(ours) == len(theirs) and all(
        abs(ours.get(key, cut) - theirs.get(key, cut)) <= TOLERANCE for key in ours | theirs
    )


def _some(items):
    return f"{len(items)} {sorted(items)[:3]}"
