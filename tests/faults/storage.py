"""What a workspace's files, and a log of operations on them, say about units and work."""

from collections import Counter
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

BOOKKEEPING = {
    *("leases", "readers", "snapshots", "reports", "ledgers", "files"),
    *("journals", "checkpoints", "damaged", "takedowns"),
}
CACHES = ("ocr", "features")
COSTLY = ("shards", "vectors", "models", *CACHES)


def kind_of(path):
    return path.partition("/")[0]


def is_work(path):
    return "/" in path and kind_of(path) not in BOOKKEEPING and not path.endswith(".draft")


def work_files(workspace):
    paths = (str(path.relative_to(workspace)) for path in workspace.rglob("*") if path.is_file())
    return set(filter(is_work, paths))


def is_manifest(path):
    """A unit's own JSON files are named by SHA-256, in the unit's folder."""
    depth = 2 if kind_of(path) in CACHES else 1
    return is_work(path) and path.endswith(".json") and path.count("/") == depth


def unit_of(path):
    return path.removesuffix(".json") if is_manifest(path) else path.rpartition("/")[0]


def committed_units(workspace):
    """A batch is named by its contents, so it is in flight until a snapshot lists it."""
    units = {unit_of(path) for path in work_files(workspace) if is_manifest(path)}
    listed = b"".join(path.read_bytes() for path in workspace.glob("snapshots/[!.]*"))
    return {
        unit
        for unit in units
        if kind_of(unit) != "batches" or unit.rpartition("/")[2].encode() in listed
    }


def work_done(operations):
    """Units by kind. Caches are cut by what is missing, so theirs is counted in entries."""
    work = Counter()
    for item in operations:
        if item.action == "put" and is_manifest(item.path) and kind_of(item.path) in COSTLY:
            work[kind_of(item.path)] += item.entries if kind_of(item.path) in CACHES else 1
    return work


def in_flight(operations):
    """Each thread's last operation: it is logged first, and so may never have happened."""
    return list({item.thread: item for item in operations}.values())


def files_holding(workspace, phrase):
    files = (path for path in workspace.rglob("*") if path.is_file())
    return sorted(str(path.relative_to(workspace)) for path in files if _holds(path, phrase))


def _holds(path, phrase):
    data = path.read_bytes()
    if data.startswith(b"PAR1"):  # drafts too
        with suppress(pa.ArrowException, OSError):
            data += repr(pq.read_table(pa.BufferReader(data)).to_pydict()).encode()
    return phrase.encode() in data
