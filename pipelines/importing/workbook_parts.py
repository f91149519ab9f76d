"""A workbook's zip, which refuses a part that would exhaust memory before openpyxl parses it."""

import re
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

from corpus.errors import InputError
from pipelines.importing import limits

# openpyxl lets go of what it has parsed only after a row or a shared string.
ROW_END = re.compile(rb"</(?:\w+:)?(?:row|si)>|<(?:\w+:)?row [^<>]*/>")
CHUNK = 1 << 18


class CheckedZip(ZipFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._name = path.name
        self._checked: set[str] = set()

    def open(self, name: str | ZipInfo, *arguments: Any, **options: Any) -> IO[bytes]:
        part = self.getinfo(name) if isinstance(name, str) else name
        if part.filename not in self._checked:
            if fault := self._fault_of(part):
                raise InputError(f"{self._name}: {part.filename} {fault}; save the sheet as CSV")
            self._checked.add(part.filename)
        return super().open(name, *arguments, **options)

    def _fault_of(self, part: ZipInfo) -> str | None:
        size = part.file_size
        if size > limits.MAX_SHEET_ROW and size > part.compress_size * limits.MAX_PACKING:
            return f"unpacks to over the limit of {limits.MAX_PACKING} times its size"
        limit = limits.MAX_SHEET if "worksheets/" in part.filename else limits.MAX_WORKBOOK_PART
        if size > limit:
            return f"unpacks to {limits.over(limit)}"
        stretch = 0
        with super().open(part) as file:  # which also fails if the part has lied about its size
            for chunk in iter(partial(file.read, CHUNK), b""):
                stretch = 0 if ROW_END.search(chunk) else stretch + len(chunk)
                if stretch > limits.MAX_SHEET_ROW:
                    return f"has a row or a setting {limits.over(limits.MAX_SHEET_ROW)}"
        return None
