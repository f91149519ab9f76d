"""Drop from the caches whatever no stored post accounts for."""

from corpus.batches import Pack
from corpus.cache import FEATURES, OCR, caches_in
from corpus.shards import Shard
from corpus.snapshots import Snapshot
from corpus.workspace import Workspace
from modeling.features import inputs_of


def prune_caches(workspace: Workspace, snapshot: Snapshot) -> None:
    images = {key for name in snapshot.batches for key in Pack(workspace.batches[name]).places}
    inputs = {
        key for name in snapshot.shards for key in inputs_of(Shard(workspace.shards[name])).keys
    }
    for kind, wanted in ((OCR, images), (FEATURES, inputs)):
        for cache in caches_in(workspace.store, kind):
            cache.keep_only(wanted)
