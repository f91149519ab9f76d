"""A segment's vectors: as they came, or in a large one a byte for each dimension."""

import numpy as np
import pyarrow as pa

from corpus.mapping import as_array
from modeling.engine import Floats, Ints
from modeling.items import to_column

ROWS_AT_ONCE = 256  # which stay in the processor's cache while they are floats


def vector_columns(name: str, vectors: Floats, compress: bool) -> dict[str, pa.Array]:
    if not compress:
        return {name: to_column(vectors)}
    scales = np.abs(vectors).max(axis=1) / 127
    codes = np.rint(vectors / np.maximum(scales, 1e-12)[:, None]).astype(np.int8)
    return {name: to_column(codes), f"{name}_scale": pa.array(scales)}


class Vectors:
    def __init__(self, table: pa.Table, name: str) -> None:
        self.width: int = table[name].type.list_size
        self._values = as_array(table[name]).reshape(-1, self.width)
        scales = f"{name}_scale"
        self._scales = as_array(table[scales]) if scales in table.schema.names else None

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, rows: Ints | slice) -> Floats:
        values: Floats = self._values[rows]
        return values if self._scales is None else values * self._scales[rows, None]

    def products(self, queries: Floats, rows: Ints | None = None) -> Floats:
        """A row for each query, with a column for each of `rows`, or for all."""
        values = self._values if rows is None else self._values.take(rows, axis=0)
        if self._scales is None:
            return np.asarray(queries @ values.T)
        scales = self._scales if rows is None else self._scales.take(rows)
        if len(values) <= ROWS_AT_ONCE:
            return np.asarray(queries @ values.astype(np.float32).T * scales)
        products = np.empty((len(values), len(queries)), np.float32)
        for start in range(0, len(values), ROWS_AT_ONCE):
            some = slice(start, start + ROWS_AT_ONCE)
            np.matmul(values[some].astype(np.float32), queries.T, out=products[some])
        products *= scales[:, None]
        return products.T
