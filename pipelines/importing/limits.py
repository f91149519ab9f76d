"""What an import refuses, so that no file can exhaust memory. `corpus.media` limits images."""

MAX_CELL = 1_000_000
"""Characters."""
MAX_LINE = 8_000_000
"""Characters in a row of a text table; bytes in a tar's header, caption or JSON."""
MAX_CLIP = 256 << 20
"""A video or a sound."""
MAX_POST = 512 << 20
"""All the media of a post, which go into one batch."""
MAX_ROW_GROUP = 512 << 20
"""Of Parquet, unpacked, in the columns that are read."""
MAX_SHEET = 1 << 30
MAX_WORKBOOK_PART = 256 << 20
MAX_SHEET_ROW = 16 << 20
MAX_SHEET_ROWS = 1 << 20
MAX_PACKING = 200
"""Real workbooks unpack to 5 to 30 times their size."""
MAX_FETCHED_TABLE = 4 << 30


def over(limit: int) -> str:
    return f"over the limit of {limit >> 20:,} MB"
