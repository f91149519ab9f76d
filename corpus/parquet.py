"""Tables to and from a unit's Parquet files."""

import pyarrow as pa
import pyarrow.parquet as pq

from corpus.units import Unit


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    data: bytes = sink.getvalue().to_pybytes()
    return data


def read_parquet(unit: Unit, file: str, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(unit.read(file))).read(columns)
