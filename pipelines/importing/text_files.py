"""Open a user's text file in the encoding that its source names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from corpus.errors import InputError
from pipelines.importing import limits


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


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text ({error}); name its encoding "
            "with --encoding, such as gb18030 for GBK, which Chinese Excel and Notepad write"
        ) from None
