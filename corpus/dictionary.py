"""A jieba user dictionary: read from the user's file, and kept in the workspace by its content."""

import re
from pathlib import Path

from corpus.digests import digest
from corpus.errors import InputError
from corpus.units import Units
from corpus.words import fold

ENTRIES = "entries.txt"
MAX_BYTES = 16 << 20
ENTRY = re.compile(r"(.+?)( \d{1,12})?(?: [a-z]+)?")
STRAY_NUMBER = re.compile(r"[ ,;][-+]?\d[\d.]*+(?:[ ,;]|$)")


def load_dictionary(path: Path | None) -> str:
    """Its entries, spelled as text is when it is cut: a line each, without tags."""
    if path is None:
        return ""
    where = f"words.dictionary: {path}"
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{where} is over the limit of {MAX_BYTES >> 20} MB")
        lines = data.decode().replace("\ufeff", "").splitlines()
    except OSError as error:
        raise InputError(f"{where}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{where} is not UTF-8; save it as that") from None
    entries = []
    for number, line in enumerate(lines, 1):
        if entry := ENTRY.fullmatch(" ".join(fold(line).split())):
            if STRAY_NUMBER.search(entry[1]) or "\0" in line:
                raise InputError(
                    f"{where} line {number}: write a word and, if wanted, a whole frequency and "
                    "a tag, with spaces between, as in `深度学习 20 n`"
                )
            entries.append(entry[1] + (entry[2] or ""))
    return "\n".join(entries)


def dictionary_name(dictionary: str) -> str | None:
    return digest(dictionary) if dictionary else None


def keep_dictionary(dictionaries: Units, dictionary: str) -> None:
    if (name := dictionary_name(dictionary)) and name not in dictionaries:
        dictionaries.commit(name, {ENTRIES: dictionary.encode()})


def kept_dictionary(dictionaries: Units, name: str | None) -> str:
    return dictionaries[name].read(ENTRIES).decode() if name else ""
