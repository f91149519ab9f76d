"""One modality of a segment: a row for each text or each piece of media."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus.mapping import as_array, map_arrow, to_arrow
from corpus.units import Unit
from modeling import terms
from modeling.engine import Floats, Ints
from modeling.items import Items
from modeling.scoring import Comparison
from modeling.transition import Space
from retrieval.postings import Postings, postings_table
from retrieval.vectors import Vectors, vector_columns

if TYPE_CHECKING:
    from retrieval.neighbours import Neighbours

Name = Literal["text"] | Space
MIN_APPROXIMATE_ROWS = 2048
"""Fewer are compared one by one, in a gallery or past a filter."""
DETAILS = pa.schema({"ocr": pa.large_string(), "miniature": pa.binary()})


class Details(NamedTuple):
    key: str
    ocr: str | None
    miniature: bytes | None


class Listed(NamedTuple):
    """Where a gallery's rows are in its cover."""

    neighbours: "Neighbours"
    start: int


def to_rows(keys: Sequence[str], items: Items, details: pa.Table, compress: bool) -> pa.Table:
    """Part of a gallery. `details` has those of DETAILS that the items have."""
    ids, weights = terms.to_lists(items.terms)
    columns = {"key": pa.array(keys, pa.string()), "terms": ids, "weights": weights}
    columns |= {"term_count": items.term_counts, "hubness": items.hubness}
    columns |= vector_columns("vector", items.vectors, compress)
    if items.writing is not None:
        columns |= vector_columns("writing", items.writing, compress)
    for field in DETAILS:
        is_given = field.name in details.schema.names
        columns[field.name] = (details[field.name] if is_given else pa.nulls(len(keys))).cast(
            field.type
        )
    return pa.table(columns)


def gallery_files(name: Name, rows: pa.Table) -> dict[str, bytes]:
    files = {f"{name}_terms.arrow": to_arrow(postings_table(rows["terms"], rows["weights"]))}
    unwanted = {"terms", "weights"}
    if not as_array(rows["term_count"]).any():
        unwanted |= {"writing", "writing_scale"}
    order = pc.sort_indices(rows["key"]).cast(pa.int32())
    kept = [column for column in rows.schema.names if column not in unwanted]
    return files | {f"{name}.arrow": to_arrow(rows.select(kept).append_column("by_key", order))}


class Gallery:
    def __init__(self, segment: Unit, name: Name) -> None:
        self.name = name
        self.table = table = map_arrow(segment, f"{name}.arrow")
        self.vectors = Vectors(table, "vector")
        self._writing = Vectors(table, "writing") if "writing" in table.schema.names else None
        self._term_counts, self._hubness = as_array(table["term_count"]), as_array(table["hubness"])
        self._postings = Postings(map_arrow(segment, f"{name}_terms.arrow"), len(table))
        self.listed: Listed | None = None

    def __len__(self) -> int:
        return len(self.table)

    def row_of(self, key: str) -> int | None:
        return find_sorted(self.table["key"], key, as_array(self.table["by_key"]))

    def details(self, row: int) -> Details:
        return Details(*(self.table[name][row].as_py() for name in Details._fields))

    def items(self, rows: Ints) -> Items:
        vectors, writing = self.vectors[rows], None
        if self.name != "text":
            writing = self._writing[rows] if self._writing else np.zeros_like(vectors)
        return Items(vectors, self._postings.terms(rows), self._hubness[rows], writing)

    def lexical(self, query: Items) -> Floats:
        """As `Postings.overlap`."""
        return self._postings.overlap(query.terms)

    def compare_all(self, queries: Items) -> Iterator[Comparison]:
        """Each query with every row, in one pass over the vectors."""
        for row, products in enumerate(zip(*self._products(queries, None), strict=True)):
            yield self._comparison(*products, self.lexical(queries[row : row + 1]), slice(None))

    def compare(self, query: Items, lexical: Floats, rows: Ints) -> Comparison:
        (vectors,), (written,) = self._products(query, rows)
        return self._comparison(vectors, written, lexical, rows)

    def estimate(self, lexical: Floats, rows: Ints, products: Floats) -> Comparison:
        """With every row, of which all but these are taken to have unrelated vectors."""
        vectors = np.zeros(len(self), np.float32)
        vectors[rows] = products
        return self._comparison(vectors, np.zeros(1, np.float32), lexical, slice(None))

    def _products(self, queries: Items, rows: Ints | None) -> tuple[Floats, Floats]:
        """Of the vectors, and of a text's with an image's writing."""
        vectors = self.vectors.products(queries.vectors, rows)
        if self._writing and queries.writing is None:
            return vectors, self._writing.products(queries.vectors, rows)
        if self.name == "text" and queries.writing is not None:
            return vectors, self.vectors.products(queries.writing, rows)
        return vectors, np.zeros((len(queries), 1), np.float32)

    def _comparison(
        self, vectors: Floats, written: Floats, lexical: Floats, rows: Ints | slice
    ) -> Comparison:
        own = (lexical[0], lexical[1], self._term_counts[rows], self._hubness[rows])
        return Comparison("text" if self.name == "text" else "image", vectors, written, *own)


def find_sorted(keys: pa.ChunkedArray, key: str, order: Ints | range) -> int | None:
    """`order` has the rows in the order of their keys."""
    place = bisect_left(order, key, key=lambda row: keys[row].as_py())
    return int(order[place]) if place < len(keys) and keys[order[place]].as_py() == key else None
