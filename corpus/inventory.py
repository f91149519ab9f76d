"""Every unit that is stored, and those that a snapshot relies on."""

from collections import defaultdict

from corpus.cache import FEATURES, OCR
from corpus.errors import DamagedError
from corpus.indexes import read_contents
from corpus.snapshots import Snapshot
from corpus.store import Stored
from corpus.workspace import CHECKPOINTS, FILES, JOURNALS, LEDGERS, REPORTS, WEIGHTS, Workspace

MADE = (
    "indexes",
    "covers",
    "segments",
    "vectors",
    "models",
    "shards",
    "dictionaries",
    "batches",
    WEIGHTS,
)
"""Each comes before what it is made from."""
CACHES = (OCR, FEATURES)
STATES = (REPORTS, LEDGERS, FILES)
IN_PROGRESS = (JOURNALS, CHECKPOINTS)


def stored_units(workspace: Workspace, kinds: tuple[str, ...]) -> dict[str, list[Stored]]:
    """The files of each unit, committed or not, by its folder. A stray draft is one of its own."""
    units: dict[str, list[Stored]] = defaultdict(list)
    for kind in kinds:
        depth = 3 if kind in CACHES + STATES + IN_PROGRESS else 2
        for file in workspace.store.walk(kind):
            units["/".join(file.path.split("/")[:depth]).removesuffix(".json")].append(file)
    return units


def is_committed(unit: str, files: list[Stored]) -> bool:
    return any(file.path == f"{unit}.json" for file in files)


def listed_units(snapshot: Snapshot) -> set[str]:
    return {
        *_dictionary(snapshot.recipe.dictionary if snapshot.recipe else None),
        *(f"batches/{name}" for name in snapshot.batches),
        *(f"shards/{name}" for name in snapshot.shards),
        *(f"models/{name}" for name in snapshot.models),
        *(f"indexes/{pair.index}" for pair in snapshot.searchable),
    }


def parts_of(workspace: Workspace, index: str) -> set[str]:
    contents = read_contents(workspace.indexes[index])
    covers = {f"covers/{name}" for name in contents.covers}
    return (
        {f"segments/{name}" for name in contents.segments}
        | covers
        | _dictionary(contents.dictionary)
    )


def _dictionary(name: str | None) -> set[str]:
    return {f"dictionaries/{name}"} if name else set()


def needed_units(workspace: Workspace, snapshot: Snapshot) -> set[str]:
    vectors = (name for model in snapshot.models for name in snapshot.vectors(model).values())
    return listed_units(snapshot).union(
        (f"vectors/{name}" for name in vectors),
        *(parts_of(workspace, pair.index) for pair in snapshot.searchable),
        *(_weights_of(workspace, model) for model in snapshot.models),
    )


def _weights_of(workspace: Workspace, model: str) -> set[str]:
    """Its encoders', if they were sent to other machines. Any others can be sent again."""
    try:
        backbone = workspace.models[model].manifest.details["backbone"]
    except DamagedError:
        return set()
    return {f"{WEIGHTS}/{one['identity']}" for one in (backbone, backbone["audio"]) if one}
