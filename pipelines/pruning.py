"""Drop from the caches whatever no stored post accounts for."""

from corpus.batches import Pack
from corpus.cache import FEATURES, OCR, caches_in
from corpus.keys import KeyTable, to_keys
from corpus.shards import Shard
from corpus.snapshots import Snapshot
from corpus.units import Unit
from corpus.workspace import Workspace
from modeling.features import inputs_of


def prune_caches(workspace: Workspace, snapshot: Snapshot) -> None:
    images, inputs = KeyTable(), KeyTable()
    for places in workspace.batches.map(lambda batch: Pack(batch).places, snapshot.batches):
        images.add(to_keys(places))
    for keys in workspace.shards.map(_inputs, snapshot.shards):
        inputs.add(to_keys(keys))
    for kind, wanted in ((OCR, images), (FEATURES, inputs)):
        for cache in caches_in(workspace.store, kind):
            cache.keep_only(wanted)


def _inputs(unit: Unit) -> list[str]:
    shard = Shard(unit)
    return [*inputs_of(shard).keys, *shard.sounds]
