"""The OCR caches of one model.

One has every image's lines, masked. Only while `privacy.mask` is off, another has the plain lines
of the images that show personal numbers.
"""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from corpus.cache import OCR, Cache, caches_in
from corpus.keys import KeyTable
from corpus.records import Line
from corpus.shards import LINES_TYPE
from corpus.store import Store
from corpus.written_numbers import MaskedLine

PLAIN = "-plain"
MASKED_TYPE = pa.list_(pa.struct([*LINES_TYPE.value_type, ("numbers", pa.list_(pa.string()))]))

Located = dict[str, dict[str, str]]
"""For each batch, the cache unit of each of its images."""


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


def cached_lines(cache: Cache, located: Mapping[str, str]) -> dict[str, list[Line]]:
    keys, values = cache.read(located)
    return {
        key: [Line(line["text"], tuple(line["box"])) for line in lines]
        for key, lines in zip(keys, values.to_pylist(), strict=True)
    }


def locate_by_batch(cache: Cache, images: Mapping[str, Iterable[str]]) -> Located:
    """Images that have not been read are left out."""
    found = cache.locate({key for keys in images.values() for key in keys})
    return {batch: {k: found[k] for k in keys if k in found} for batch, keys in images.items()}


def numbers_shown(cache: Cache, located: Located) -> dict[str, tuple[str, ...]]:
    """The kinds of personal number in each image that has any."""
    return {
        key: tuple(sorted(kinds))
        for keys, values in map(cache.read, located.values())
        for key, lines in zip(keys, values.to_pylist(), strict=True)
        if (kinds := {kind for line in lines for kind in line["numbers"]})
    }
