"""A dict on this machine's disk, for what has an entry for every post."""

import marshal
import sqlite3
import weakref
from collections.abc import Callable, ItemsView, Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

Value = TypeVar("Value")


class DiskDict(MutableMapping[str, Value]):
    """In the order of insertion. Values are plain, or named tuples of what is plain."""

    def __init__(self, make: Callable[[Any], Value], items: Iterable[tuple[str, Value]] = ()):
        """`make` gives a value its type back. `items` have no key twice."""
        self._make = make
        # An unnamed file, which vanishes with the process.
        self._file = file = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, file.close)
        with _writing():
            file.execute("create table items (key text, value blob)")
            file.executemany("insert into items values (?, ?)", ((k, _dump(v)) for k, v in items))
            file.execute("create unique index keys on items (key)")  # quicker now than row by row

    def __getitem__(self, key: str) -> Value:
        for (value,) in self._file.execute("select value from items where key = ?", (key,)):
            return self._make(marshal.loads(value))
        raise KeyError(key)

    def __setitem__(self, key: str, value: Value) -> None:
        upsert = "insert into items values (?1, ?2) on conflict (key) do update set value = ?2"
        with _writing():
            self._file.execute(upsert, (key, _dump(value)))

    def __delitem__(self, key: str) -> None:
        if not self._file.execute("delete from items where key = ?", (key,)).rowcount:
            raise KeyError(key)

    def __len__(self) -> int:
        return int(self._file.execute("select count(*) from items").fetchone()[0])

    def __iter__(self) -> Iterator[str]:
        return (key for (key,) in self._file.execute("select key from items order by rowid"))

    def items(self) -> ItemsView[str, Value]:
        return _Items(self)

    def scan(self, order: Literal["key", "rowid"]) -> Iterator[tuple[str, Value]]:
        rows = self._file.execute(f"select key, value from items order by {order}")
        return ((key, self._make(marshal.loads(value))) for key, value in rows)


class _Items(ItemsView[str, Value]):
    """In one pass, and not a lookup for each key."""

    _mapping: DiskDict[Value]

    def __iter__(self) -> Iterator[tuple[str, Value]]:
        return self._mapping.scan("rowid")


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"cannot write a temporary file ({error}); check TMPDIR") from None


def _dump(value: Any) -> bytes:
    return marshal.dumps(tuple(value) if isinstance(value, tuple) else value)
