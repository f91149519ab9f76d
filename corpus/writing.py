"""The OCR caches of one model.

One has every image's lines, masked. Only while `privacy.mask` is off, another has the plain lines
of the images that show personal numbers.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from corpus.cache import OCR, Cache, Holders, Locations, caches_in
from corpus.keys import Checksums, KeyTable
from corpus.records import Line
from corpus.shards import LINES_TYPE
from corpus.store import Store
from corpus.written_numbers import MaskedLine

PLAIN = "-plain"
MASKED_TYPE = pa.list_(pa.struct([*LINES_TYPE.value_type, ("numbers", pa.list_(pa.string()))]))


Images = Mapping[str, Iterable[str]]
"""By batch."""


def masked_cache(store: Store, model: str) -> Cache:
    return Cache(store, OCR, model)


def plain_cache(store: Store, model: str) -> Cache:
    return Cache(store, OCR, model + PLAIN)


def drop_plain_caches(store: Store) -> None:
    for cache in caches_in(store, OCR):
        if cache.model.endswith(PLAIN):
            cache.keep_only(KeyTable())


def commit_lines(
    cache: Cache, read: Mapping[str, Sequence[Line]] | Mapping[str, Sequence[MaskedLine]]
) -> None:
    values = [[line._asdict() for line in lines] for lines in read.values()]
    cache.commit(list(read), pa.array(values, MASKED_TYPE))


def cached_lines(
    cache: Cache, images: Iterable[str], among: Iterable[str]
) -> dict[str, list[Line]]:
    keys, values = cache.read_among(images, among)
    return {
        key: [Line(line["text"], tuple(line["box"])) for line in lines]
        for key, lines in zip(keys, values.to_pylist(), strict=True)
    }


def locate_by_batch(cache: Cache, images: Images) -> tuple[Holders, dict[str, Checksums]]:
    """And the images that have not been read, of the batches that have any."""
    if not images:
        return {}, {}
    locations, holders, unread = Locations(cache), {}, {}
    for batch, own in images.items():
        holders[batch] = locations.holders(own)
        if lacking := Checksums(locations.lacking(list(own))):
            unread[batch] = lacking
    return holders, unread


def read_by_batch(
    cache: Cache, images: Images, holders: Holders
) -> Iterator[tuple[list[str], pa.Array]]:
    return cache.store.map(lambda batch: cache.read_among(images[batch], holders[batch]), holders)


def numbers_shown(cache: Cache, images: Images, holders: Holders) -> dict[str, tuple[str, ...]]:
    """The kinds of personal number in each image that has any."""
    found: dict[str, tuple[str, ...]] = {}
    for keys, values in read_by_batch(cache, images, holders):
        if keys and len(pc.list_flatten(values.flatten().field("numbers"))):
            for key, lines in zip(keys, values.to_pylist(), strict=True):
                if kinds := {kind for line in lines for kind in line["numbers"]}:
                    found[key] = tuple(sorted(kinds))
    return found
