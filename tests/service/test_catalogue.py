import hashlib
import random

import pyarrow as pa

from corpus.batches import OFFSETS, OFFSETS_SCHEMA
from corpus.parquet import to_parquet
from corpus.snapshots import Snapshot
from corpus.workspace import Workspace
from tuwen.service.catalogue import Catalogue


def test_each_checksum_is_found_in_its_newest_batch_and_no_batch_is_read_twice(location):
    workspace, chance = Workspace(location), random.Random(0)
    starts = [bytes(8), b"\xff" * 8, *(chance.randbytes(8) for _ in range(20))]  # many are shared
    keys = [(chance.choice(starts) + chance.randbytes(23) + b"\0").hex() for _ in range(150)]
    keys.append(hashlib.sha256(b"in no batch").hexdigest())
    names, expected = [], {}
    catalogue = Catalogue(workspace, Snapshot())
    for number, size in enumerate([30, 0, 60, 1, 40]):
        rows = [(key, chance.randrange(1 << 33), chance.randrange(1 << 30)) for key in chance.sample(keys[:-1], size)]  # fmt: skip
        table = pa.Table.from_pylist([dict(zip(OFFSETS_SCHEMA.names, row, strict=True)) for row in rows], OFFSETS_SCHEMA)  # fmt: skip
        workspace.batches.commit(name := f"batch{number}", {OFFSETS: to_parquet(table)})
        names.append(name)
        expected |= {key: (name, offset, length) for key, offset, length in rows}
        catalogue = Catalogue(workspace, Snapshot(batches=names), catalogue)
        workspace.batches.delete(name)
        stretches = filter(None, map(catalogue.original, keys))
        assert {s.sha256: (s.unit.name, s.offset, s.size) for s in stretches} == expected
    assert not any(
        map(Catalogue(workspace, Snapshot(batches=names[1:2]), catalogue).original, keys)
    )
