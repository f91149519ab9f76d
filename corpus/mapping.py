"""A unit's files as memory maps, so that opening an index costs little whatever its size."""

import hashlib
import io
import mmap
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import pyarrow as pa
from numpy.typing import NDArray

from corpus.digests import digest
from corpus.machine import cache_folder
from corpus.settings import DAY
from corpus.units import Unit

SMALL_FILE = 8 << 20
NOTES_KEPT = 30 * DAY

_downloads: WeakValueDictionary[str, mmap.mmap] = WeakValueDictionary()


def to_arrow(table: pa.Table) -> bytes:
    """Uncompressed and in one piece, so that a column can be used where it lies."""
    sink = io.BytesIO()  # whose bytes are handed over without a copy
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return sink.getvalue()


def map_arrow(unit: Unit, file: str) -> pa.Table:
    return pa.ipc.open_file(pa.py_buffer(map_file(unit, file))).read_all()


def as_array(column: pa.ChunkedArray) -> NDArray[Any]:
    """The numbers of a mapped column or of all its lists, without a copy."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    # `to_numpy` would load pandas, which takes longer than a whole search.
    numbers: NDArray[Any] = (
        (values.flatten() if values.type.num_fields else values).to_tensor().to_numpy()
    )
    return numbers


def map_file(unit: Unit, file: str) -> bytes | mmap.mmap:
    """Checked against its checksum. The map stays readable if the file is deleted."""
    whole = unit.manifest.files[file]
    if whole.size < SMALL_FILE:
        return unit.read(file)
    if unit.store.is_local:
        return _map_local(unit.url(file), whole.sha256) or unit.read(file)  # which names the fault
    if (mapped := _downloads.get(whole.sha256)) is None:
        with tempfile.TemporaryFile() as copy:  # nameless, so it cannot be left behind
            copy.writelines(unit.pieces(file))
            copy.flush()
            mapped = _downloads[whole.sha256] = _map(copy.fileno())
    return mapped


def _map_local(path: str, checksum: str) -> mmap.mmap | None:
    """A large file is checked once, and again only when it has been written to."""
    with suppress(OSError), Path(path).open("rb") as source:
        facts = os.fstat(source.fileno())
        state = digest(checksum, facts.st_ino, facts.st_size, facts.st_ctime_ns)
        with suppress(OSError):  # without a cache folder, it is checked each time
            if (cache_folder("checked") / state).exists():
                return _map(source.fileno())
        if hashlib.file_digest(source, "sha256").hexdigest() == checksum:
            with suppress(OSError):
                _note_checked(state)
            return _map(source.fileno())
    return None


def _note_checked(state: str) -> None:
    """Old notes go, since nothing tells when their files do."""
    folder = cache_folder("checked")
    (folder / state).touch()
    for note in folder.iterdir():
        if time.time() - note.stat().st_mtime > NOTES_KEPT:
            note.unlink()


def _map(descriptor: int) -> mmap.mmap:
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
