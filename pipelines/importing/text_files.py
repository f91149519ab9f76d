"""Open a user's text file in the encoding that it shows, or else that its source names."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from corpus.errors import InputError
from pipelines.importing import limits

SNIFFED = 1 << 16
BOMS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
CHINESE = re.compile("[\u4e00-\u9fff]{2}")


class Lines:
    """A file's lines, refusing a row that is too long. A row of CSV may span many."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file = file
        self._name = name
        self._number = 0
        self._left = limits.MAX_LINE

    def __iter__(self) -> Iterator[str]:
        while line := self._file.readline(self._left + 1):
            self._number += 1
            self._left -= len(line)
            if self._left < 0:
                raise InputError(
                    f"{self._name} line {self._number}: the row is over the limit of "
                    f"{limits.MAX_LINE:,} characters; check its line endings and double quotes"
                )
            yield line

    def end_row(self) -> None:
        self._left = limits.MAX_LINE

    def rows(self) -> Iterator[str]:
        """Where each line is one."""
        for line in self:
            self.end_row()
            yield line


def encoding_of(start: bytes, given: str) -> str:
    """One `--encoding` covers many files, and GBK reads much UTF-8 as nonsense without failing."""
    if start.startswith(codecs.BOM_UTF32_LE):  # it starts like UTF-16's
        return "utf-32"
    for bom, encoding in BOMS.items():
        if start.startswith(bom):
            return encoding
    with suppress(UnicodeError):
        if CHINESE.search(codecs.getincrementaldecoder("utf-8")().decode(start[:SNIFFED])):
            return "utf-8"
    return given


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    with path.open("rb") as raw:
        start = raw.read(SNIFFED)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path.name} is a workbook or an archive, not text; save it as .xlsx")
    encoding = encoding_of(start, encoding)
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text ({error}); name its encoding "
            "with --encoding, such as gb18030 for GBK, which Chinese Excel and Notepad write"
        ) from None
