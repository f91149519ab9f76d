"""Merge the rows of one post, wherever in the table they stand, without holding it in memory."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import date
from itertools import groupby

from corpus.records import Post


def merge_rows(rows: Iterable[Post]) -> Iterator[Post]:
    """Rows are one post if they share a URL or, lacking one, differ only in an image's caption.

    Every row is read before the first post is given, so a faulty table imports nothing.
    """
    with closing(sqlite3.connect("")) as spool:  # an unnamed file that vanishes with the process
        spool.execute("create table rows (post text, row text)")
        spool.executemany(
            "insert into rows values (?, ?)", ((_key(row), _dump(row)) for row in rows)
        )
        ordered = spool.execute("select post, row from rows order by post, rowid")
        for _, group in groupby(ordered, key=lambda record: record[0]):
            yield _merge([_load(record[1]) for record in group])


def _key(row: Post) -> str:
    if row.url or not row.media:
        return row.id
    images = [item.sha256 for item in row.media]
    return repr((images, row.title, row.author, row.published, row.label, row.split))


def _merge(rows: list[Post]) -> Post:
    if len(rows) == 1 and max(len(rows[0].texts), len(rows[0].media)) <= 1:
        return rows[0]
    first = {
        field: next(
            (value for row in rows if (value := getattr(row, field))), getattr(rows[0], field)
        )
        for field in ("title", "author", "published", "label", "split")
    }
    texts = dict.fromkeys(text for row in rows for text in row.texts)
    media = {item.sha256: item for row in rows for item in row.media}
    return replace(rows[0], texts=tuple(texts), media=tuple(media.values()), **first)


def _dump(row: Post) -> str:
    return json.dumps(row.to_fields(), default=date.isoformat)


def _load(document: str) -> Post:
    fields = json.loads(document)
    published = fields["published"] and date.fromisoformat(fields["published"])
    return Post.from_fields(fields | {"published": published})
