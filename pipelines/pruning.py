"""Drop from the caches whatever no stored post accounts for."""

from corpus.batches import Pack
from corpus.cache import FEATURES, OCR, caches_in
from corpus.shards import Shard
from corpus.snapshots import Snapshot
from corpus.workspace import Workspace
from modeling.features import inputs_of


def prune_caches(workspace: Workspace, snapshot: Snapshot) -> None:
    images = {key for name in snapshot.batches for key in Pack(workspace.batches[name]).places}
    shards = (Shard(workspace.shards[name]) for name in snapshot.shards)
    inputs = {key for s in shards for key in (*inputs_of(s).keys, *s.sounds)}
    for kind, wanted in ((OCR, images), (FEATURES, inputs)):
        for cache in caches_in(workspace.store, kind):
            cache.keep_only(wanted)
