"""The texts that one cell holds."""

import ast
import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from corpus.records import storable
from pipelines.importing import limits

# What people and databases write for "none".
PLACEHOLDER = re.compile(r"[-—–－/]{1,3}|[暂暫]?[无無]|未知|不详|n/?a|nan|nat|null|none|\\N", re.I)
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
WRITTEN_LIST = re.compile(rf"\[{_QUOTED}(?:, ?{_QUOTED}){{0,999}}+\]")


def clean(cell: object) -> str:
    if isinstance(cell, float):  # pandas writes a missing value as NaN, and then 1 as 1.0
        cell = "" if math.isnan(cell) else int(cell) if cell.is_integer() else cell
    if len(text := str(cell)) > limits.MAX_CELL:
        return text[: limits.MAX_CELL + 1]  # enough for its row to be set aside
    text = storable(text).replace("\xa0", " ")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def items_of(cell: object) -> Sequence[object]:
    """In a CSV file, a list is written as JSON or as Python prints it."""
    if isinstance(cell, str) and len(cell) <= limits.MAX_CELL and WRITTEN_LIST.fullmatch(cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError):
                return list(parse(cell))
    return cell if isinstance(cell, list) else (cell,)


def is_blank(row: Iterable[object]) -> bool:
    """A form's unused rows may be numbered already."""
    return all(cell is None or not (text := clean(cell)) or text.isdecimal() for cell in row)
