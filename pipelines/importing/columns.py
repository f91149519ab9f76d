"""Which of a table's columns is the image, the text and so on."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest

from corpus import media, progress
from corpus.columns import COLUMNS, SYNONYMS
from corpus.errors import InputError
from corpus.records import KINDS
from corpus.spelling import simplify
from pipelines.importing.cells import PLACEHOLDER, clean, items_of

AMBIGUOUS = {
    **dict.fromkeys(("name", "名称", "名字"), ("image", "title")),
    **dict.fromkeys(("location", "address", "地址"), ("image", "url")),
}
CONTENT_COLUMNS = frozenset({*KINDS, "text", "title"})
# A list of images to download may have only `url`.
LEADING_COLUMNS = CONTENT_COLUMNS | {"url"}
# What `export posts` writes. Its `images` are addresses and checksums, not files.
EXPORTED_POSTS = frozenset({"images", "aliases", "texts", "source"})
HEADER_WITHIN_ROWS = 20
# As in 标题*, 正文： and 图片（必填）.
FORM_MARKS = re.compile(r"[*:]|\((?:必填|选填|可选|required|optional)\)")
# Elsewhere 无 or "-" is not a value: as a URL, it would make one post of all the rows that have it.
FREE_COLUMNS = frozenset({"text", "title", "label"})

Cells = dict[str, list[str]]
"""A row's filled cells by column. There may be several images or texts."""


class Columns:
    """Of one file. A mapped name beats the column's own name, which beats its synonyms."""

    def __init__(self, file: str, mapping: Mapping[str, Sequence[str]]) -> None:
        self._file = file
        self._mapped_columns = frozenset(mapping)
        self._mapped = {
            plain(name): column for column, names in mapping.items() for name in names if name
        }
        self._seen: dict[str, None] = {}
        self._met: set[str] = set(mapping)
        self._ignored: set[str] = set()
        self._renamed: dict[str, str] = {}
        # The rows of a JSON file may each have their own keys.
        self.of = lru_cache(maxsize=256)(self._resolve)

    @property
    def may_be_url_list(self) -> bool:
        return self._met.isdisjoint(KINDS) and "url" not in self._mapped_columns

    def has_seen(self, name: str) -> bool:
        return name in self._seen

    def find_header(self, rows: Iterable[Sequence[str]]) -> int | None:
        """The index of the row that names most columns; a title may stand above it."""
        found, best = None, (0, False)
        for index, row in enumerate(rows):
            names = [name for name in map(plain, row) if name]
            if not any(self._may_be_content(name) for name in names):
                continue
            if any(media.is_image_name(name) for name in names if name not in self._mapped):
                continue  # a row whose caption happens to be a column's name
            if (score := (self.count_known(names), len(names) > 1)) > best:
                found, best = index, score
            if len(names) > 1 and CONTENT_COLUMNS.intersection(names):
                break
        return found

    def count_known(self, names: Iterable[str]) -> int:
        return sum(
            name in self._mapped or name in COLUMNS or name in AMBIGUOUS or bool(_synonym(name))
            for name in map(plain, names)
        )

    def no_header(self, top: Iterable[Sequence[str]]) -> InputError:
        widest = max(([name for name in row if name] for row in top), key=len, default=[])
        if not widest:
            return InputError(f"{self._file} is empty")
        mapped = f" or any of {', '.join(self._mapped)}" if self._mapped else ""
        return InputError(
            f"{self._file}: no header line names an image, text or title column{mapped} "
            f"(it has: {', '.join(widest)[:200]}); add such a line or say which is which, as in "
            f"--column text=NAME (the columns: {', '.join(COLUMNS)})"
        )

    def fill(self, names: tuple[str, ...], row: Iterable[object], where: str) -> Cells:
        cells: Cells = {}
        for name, column, cell in zip(names, self.of(names), row, strict=False):
            if column is None and name in self._ignored:
                continue
            values = items_of(cell)
            filled = [text for value in values if value is not None and (text := clean(value))]
            if column not in FREE_COLUMNS:
                filled = [text for text in filled if not PLACEHOLDER.fullmatch(text)]
            if not filled:
                continue
            if column is None:
                self._ignored.add(name)
            elif type(cell) is not str and any(isinstance(v, dict | list | bytes) for v in values):
                raise InputError(
                    f'{where}: "{name}" must be text or a list of texts to be the {column}; '
                    f"--column {column}=NAME reads another column, and --column {column}= none"
                )
            else:
                cells.setdefault(column, []).extend(filled)
        return cells

    def ignore(self, names: Iterable[str]) -> None:
        self._ignored.update(names)

    def check_mapping(self) -> None:
        """Once every name has been seen."""
        for name, column in self._mapped.items():
            if name not in self._seen:
                raise InputError(
                    f'{self._file} has no column "{name}" to read as {column} '
                    f"(it has: {', '.join(filter(None, self._seen))})"
                )

    def finish(self) -> None:
        self.check_mapping()
        if self._renamed:
            pairs = (f"{name} as {column}" for name, column in self._renamed.items())
            progress.note(f"{self._file}: read {', '.join(pairs)}")
        if self._ignored:
            names = ", ".join(sorted(plain(name) or "(unnamed)" for name in self._ignored))
            progress.note(f"{self._file}: ignored the column(s) {names}; --column can map them")

    def _may_be_content(self, name: str) -> bool:
        is_content = name in LEADING_COLUMNS or _synonym(name) in LEADING_COLUMNS
        return is_content or name in self._mapped or name in AMBIGUOUS

    def _resolve(self, header: tuple[str, ...]) -> tuple[str | None, ...]:
        """The column that each name stands for, or None if it is ignored."""
        names = [plain(name) for name in header]
        self._seen.update(dict.fromkeys(names))
        barred = self._mapped_columns | set(KINDS if EXPORTED_POSTS.issubset(names) else ())
        own = set(COLUMNS) - barred
        chosen = {name: name for name in names if name in own} | self._mapped
        taken = barred | set(chosen.values())
        rivals: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            if name not in chosen and (column := _synonym(name)) and column not in taken:
                rivals.setdefault(column, []).append(name)
        for column, group in rivals.items():
            is_series = column in KINDS and len(set(map(_stem, group))) == 1
            if len(group) > 1 and column != "text" and not is_series:
                raise self._undecided(
                    f"{' and '.join(group)} could each be the {column}",
                    [f"{column}={name}" for name in group],
                )
            self._renamed |= dict.fromkeys(group, column)
            chosen |= dict.fromkeys(group, column)
        for name in names:
            meanings = () if name in chosen else AMBIGUOUS.get(name, ())
            if meanings and taken.union(rivals).isdisjoint(meanings):
                raise self._undecided(
                    f"{name} could be the {' or the '.join(meanings)}",
                    [*(f"{column}={name}" for column in meanings), f"{meanings[0]}= for neither"],
                )
        self._met.update(taken, rivals)
        return tuple(map(chosen.get, names))

    def _undecided(self, doubt: str, choices: list[str]) -> InputError:
        flags = " or ".join(f"--column {choice}" for choice in choices)
        return InputError(f"{self._file}: {doubt}; give {flags} (sources.columns in the settings)")


def _stem(name: str) -> str:
    return re.sub(r"[\s_-]|\d+$", "", FORM_MARKS.sub("", simplify(name)))


def _synonym(name: str) -> str | None:
    """Only media and texts come in numbered columns."""
    column = SYNONYMS.get(_stem(name))
    return column if column in (*KINDS, "text") or not name[-1:].isdigit() else None


def repeats_header(row: Sequence[object], header: Sequence[str]) -> bool:
    """As joined tables do. `header` is plain."""
    for cell, name in zip_longest(row, header):
        if plain("" if cell is None else str(cell)) != (name or ""):
            return False
    return True


def plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name[:1000]).replace("\ufeff", "").strip().lower()
