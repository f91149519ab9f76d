"""Open a user's text file in the encoding that its source names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from corpus.errors import InputError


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
