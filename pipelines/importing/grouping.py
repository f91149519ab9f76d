"""Merge the rows of one post, wherever in the table they stand, without holding it in memory."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import date
from itertools import groupby

from corpus.digests import digest
from corpus.logins import without_credentials
from corpus.records import Post

UNFETCHED = ""
"""The checksum of media that a row gives as a URL, until it is downloaded."""
Group = list[tuple[str, Post]]
"""The rows of one post, each with its place."""


def group_rows(rows: Iterable[tuple[str, Post]]) -> Iterator[Group]:
    """Rows are one post if they share a URL or, lacking one, differ only in their media's caption.

    Every row is read before the first group is given, so a faulty table imports nothing.
    """
    with closing(sqlite3.connect("")) as spool:  # an unnamed file that vanishes with the process
        spool.execute("create table rows (post text, row text)")
        spool.executemany(
            "insert into rows values (?, ?)", ((_key(row), _dump(at, row)) for at, row in rows)
        )
        ordered = spool.execute("select post, row from rows order by post, rowid")
        for _, group in groupby(ordered, key=lambda record: record[0]):
            yield [_load(record[1]) for record in group]


def _key(row: Post) -> str:
    if row.url or not row.media:
        return row.id
    # Hashing the URLs also mixes their hosts, so that downloads do not queue for one.
    media = [
        (item.sha256 or digest(without_credentials(item.url)), item.kind) for item in row.media
    ]
    return repr((media, row.title, row.author, row.published, row.label, row.split))


def merge(rows: list[Post]) -> Post:
    if len(rows) == 1 and max(len(rows[0].texts), len(rows[0].media)) <= 1:
        return rows[0]
    first = {
        field: next(
            (value for row in rows if (value := getattr(row, field))), getattr(rows[0], field)
        )
        for field in ("title", "author", "published", "label", "split")
    }
    other_titles = [row.title for row in rows if row.title not in ("", first["title"])]
    texts = dict.fromkeys([*(text for row in rows for text in row.texts), *other_titles])
    media = {(item.kind, item.sha256): item for row in rows for item in row.media}
    return replace(rows[0], texts=tuple(texts), media=tuple(media.values()), **first)


def _dump(where: str, row: Post) -> str:
    return json.dumps([where, row.to_fields()], default=date.isoformat)


def _load(document: str) -> tuple[str, Post]:
    where, fields = json.loads(document)
    published = fields["published"] and date.fromisoformat(fields["published"])
    return where, Post.from_fields(fields | {"published": published})
