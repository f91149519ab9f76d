"""Posts as tables, and which version of each is current. Batches and shards share this form."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any

import pyarrow as pa

from corpus.keys import KeyTable, to_keys
from corpus.parquet import read_parquet, to_parquet
from corpus.records import Post
from corpus.units import Unit, Units

POSTS = "posts.parquet"
TOMBSTONES = "tombstones.parquet"
# Stored too, so that planning a run reads no text.
DERIVED = {"id": pa.string(), "fingerprint": pa.string(), "stamp": pa.string(), "pairs": pa.int32()}
SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "url": pa.string(),
        "aliases": pa.list_(pa.string()),
        "title": pa.string(),
        "texts": pa.list_(pa.string()),
        "media": pa.list_(
            pa.struct({"sha256": pa.string(), "url": pa.string(), "kind": pa.string()})
        ),
        "author": pa.string(),
        "published": pa.date32(),
        "label": pa.string(),
        "split": pa.string(),
        **DERIVED,
    }
)


def to_table(posts: Iterable[Post]) -> pa.Table:
    rows = [post.to_fields() | {name: getattr(post, name) for name in DERIVED} for post in posts]
    return pa.Table.from_pylist(rows, SCHEMA)


def from_table(table: pa.Table) -> list[Post]:
    return [Post.from_fields(row) for row in table.drop_columns(list(DERIVED)).to_pylist()]


def post_files(posts: Iterable[Post], tombstones: Collection[str]) -> dict[str, bytes]:
    removed = pa.table({"id": pa.array(sorted(tombstones), pa.string())})
    return {POSTS: to_parquet(to_table(posts)), TOMBSTONES: to_parquet(removed)}


def read_posts(unit: Unit, without: Collection[str] = ()) -> list[Post]:
    posts = from_table(read_parquet(unit, POSTS))
    return [post for post in posts if post.id not in without] if without else posts


def read_post(unit: Unit, post_id: str) -> Post:
    table = read_parquet(unit, POSTS)
    return from_table(table.slice(table["id"].index(post_id).as_py(), 1))[0]


def read_tombstones(unit: Unit) -> list[str]:
    return _ids(unit, TOMBSTONES) if unit.manifest.counts["tombstones"] else []


def with_outdated(units: Units, names: Sequence[str]) -> list[tuple[Unit, set[str]]]:
    """Each unit, in order, with the ids of its posts that a later one replaces or removes."""
    return [
        (unit, {key for key, is_so in zip(own["id"], is_current, strict=True) if not is_so})
        for unit, own, is_current in _newest_first(units, names)
    ][::-1]


def current_posts(units: Units, names: Sequence[str]) -> Iterator[Post]:
    for unit, outdated in with_outdated(units, names):
        yield from read_posts(unit, without=outdated)


def current_columns(
    units: Units, names: Sequence[str], *columns: str
) -> Iterator[tuple[Unit, dict[str, list[Any]]]]:
    """Each unit, newest first, with the `id` and some other columns of its current posts."""
    for unit, own, is_current in _newest_first(units, names, *columns):
        yield unit, {name: list(compress(values, is_current)) for name, values in own.items()}


def current_rows(units: Units, names: Sequence[str], *columns: str) -> Iterator[dict[str, Any]]:
    """The same post by post, each with the name of its `unit`."""
    for unit, own in current_columns(units, names, *columns):
        name = unit.name
        for row in zip(*own.values(), strict=True):
            yield dict(zip(own, row, strict=True), unit=name)


def _newest_first(
    units: Units, names: Sequence[str], *columns: str
) -> Iterator[tuple[Unit, dict[str, list[Any]], list[bool]]]:
    """Each unit with the columns of all its posts, and whether each is current."""

    def read(unit: Unit) -> tuple[Unit, pa.Table, list[str]]:
        return unit, read_parquet(unit, POSTS, ["id", *columns]), read_tombstones(unit)

    later = KeyTable()
    for unit, table, tombstones in units.map(read, reversed(names)):
        own = table.to_pydict()
        ids = to_keys(own["id"])
        is_current = ~later.has(ids)
        yield unit, own, is_current.tolist()
        later.add(ids[is_current])
        later.add(to_keys(tombstones))


def post_ids(unit: Unit) -> list[str]:
    return _ids(unit, POSTS)


def _ids(unit: Unit, file: str) -> list[str]:
    ids: list[str] = read_parquet(unit, file, ["id"])["id"].to_pylist()
    return ids
