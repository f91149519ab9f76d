"""What img2dataset says of its downloads, in the Parquet file that it writes for each shard."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

FIELDS = ["url", "key", "status", "error_message"]


def listing_of(shard: Path) -> Path | None:
    """Of a tar or a folder of files, if img2dataset wrote it."""
    listing = shard.parent / f"{shard.stem}.parquet"
    try:
        return listing if set(pq.read_schema(listing).names).issuperset(FIELDS) else None
    except (pa.ArrowException, OSError, UnicodeError):
        return None


def fault_of(record: Mapping[str, Any]) -> str | None:
    if record["status"] == "success":
        return None
    return f"img2dataset could not get {record['url']}: {record['error_message']}"
