"""The workspace: its units, its numbered snapshots, and the ways to read and to write it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from corpus.claims import Holding, living_claims
from corpus.digests import digest, seal, unseal
from corpus.errors import DamagedError, InputError, WorkspaceError
from corpus.lease import holds_lease, lease
from corpus.snapshots import Snapshot
from corpus.store import Store
from corpus.units import Series, Units

FORMAT = 1
FORMAT_FILE = "format.json"
SNAPSHOTS = "snapshots"
READERS = "readers"
DAMAGED = "damaged"
# These hold a series for each source.
REPORTS, LEDGERS, JOURNALS, FILES = "reports", "ledgers", "journals", "files"
CHECKPOINTS = "checkpoints"
WEIGHTS = "weights"


class Workspace:
    def __init__(self, location: str, for_task: bool = False) -> None:
        self.store = Store(location, for_task)
        self.batches = Units(self.store, "batches")
        self.shards = Units(self.store, "shards")
        self.dictionaries = Units(self.store, "dictionaries")
        self.models = Units(self.store, "models")
        self.vectors = Units(self.store, "vectors")
        self.segments = Units(self.store, "segments")
        self.covers = Units(self.store, "covers")
        self.indexes = Units(self.store, "indexes")
        self.takedowns = Units(self.store, "takedowns")

    @property
    def location(self) -> str:
        return self.store.location

    def series(self, kind: str, source: str) -> Series:
        return Series(self.store, f"{kind}/{digest(source)}")

    def all_series(self, kind: str) -> list[Series]:
        return [Series(self.store, f"{kind}/{name}") for name in self.store.list(kind)]

    def snapshot(self, number: int | None = None) -> Snapshot:
        """By default the newest."""
        self._check_format()
        number = self.newest_number() if number is None else number
        if not number:
            return Snapshot()
        try:
            return Snapshot.model_validate(unseal(self.store.read(snapshot_path(number))))
        except ValueError:
            raise WorkspaceError(
                f"{self.store.url(snapshot_path(number))} is unreadable; restore it from a backup, "
                "or delete it to go back one snapshot"
            ) from None

    def newest_number(self) -> int:
        names = self.store.list(SNAPSHOTS)
        return int(names[-1].removesuffix(".json")) if names else 0

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        """The newest snapshot, whose units no writer deletes meanwhile."""
        self._check_format()
        with self.noting_damage(), self.claiming() as number, self.store.spooling():
            yield self.snapshot(number)

    @contextmanager
    def claiming(self) -> Iterator[int]:
        """The same by its number alone."""
        while True:
            number = self.newest_number()
            with ExitStack() as stack:
                with suppress(WorkspaceError):  # a workspace may be mounted read-only
                    stack.enter_context(Holding(self.store, READERS, number))
                if number == self.newest_number():  # else a sweep may have missed the claim
                    yield number
                    return

    def snapshots_being_read(self) -> set[int]:
        return {claim.snapshot or 0 for claim in living_claims(self.store, READERS)}

    @contextmanager
    def writing(self, create: bool = True, wait: float = 0) -> Iterator["Writer"]:
        """Hold the workspace as its only writer. Only a new or empty folder is made into one."""
        format_ = json.dumps({"tuwen_format": FORMAT}).encode()
        if create and not self.store.list():
            self.store.put(FORMAT_FILE, format_)
        self._check_format()
        if not self.store.is_local and self.store.put(FORMAT_FILE, format_):
            raise InputError(
                f"the store of {self.location} ignores If-None-Match, so writers could overwrite "
                "each other; use a store, or a version of it, that has conditional puts"
            )
        with lease(self.store, wait) as owner, self.noting_damage(), self.store.spooling():
            living_claims(self.store, READERS, ends_others=True)
            yield Writer(self, owner)

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        try:
            yield
        except DamagedError as error:
            self.note_damage(error)
            raise

    def note_damage(self, error: DamagedError) -> None:
        """For the next writer, which repairs it."""
        with suppress(WorkspaceError):  # a backup may be read-only
            self.store.put(f"{DAMAGED}/{error.unit.replace('/', '+')}", b"")

    def noted_damage(self) -> dict[str, str]:
        """Each unit's folder, with the path of its note."""
        return {name.replace("+", "/"): f"{DAMAGED}/{name}" for name in self.store.list(DAMAGED)}

    def _check_format(self) -> None:
        try:
            version = json.loads(self.store.read(FORMAT_FILE))["tuwen_format"]
        except FileNotFoundError:
            raise InputError(
                f"{self.location} is not a workspace; `tuwen run URL` makes one in a new or empty "
                "folder, which -w names"
            ) from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.store.url(FORMAT_FILE)} is not tuwen's") from None
        if version != FORMAT:
            raise InputError(
                f"{self.location} has format {version}, and this tuwen reads format {FORMAT}; "
                "upgrade tuwen"
            )


class Writer:
    """The right to publish snapshots and to delete units."""

    def __init__(self, workspace: Workspace, owner: str) -> None:
        """`owner` holds the lease."""
        self.workspace = workspace
        self.owner = owner
        self.snapshot = workspace.snapshot()

    def publish(self, **changes: Any) -> None:
        """Put the next snapshot, unless it would say what the last one says."""
        if all(getattr(self.snapshot, field) == value for field, value in changes.items()):
            return
        snapshot = self.snapshot.model_copy(update=changes | {"number": self.snapshot.number + 1})
        document = seal(snapshot.model_dump(mode="json"))
        # Old snapshots are deleted, so a free number alone does not show that we are up to date.
        is_behind = self.workspace.newest_number() != self.snapshot.number
        if is_behind or not self.workspace.store.put(snapshot_path(snapshot.number), document):
            raise self._overtaken()
        self.snapshot = snapshot

    def confirm(self) -> None:
        """Called before deleting anything, since a writer that stalled has lost its lease."""
        is_held = holds_lease(self.workspace.store, self.owner)
        if not is_held or self.workspace.newest_number() != self.snapshot.number:
            raise self._overtaken()

    def _overtaken(self) -> WorkspaceError:
        return WorkspaceError(
            f"another writer took over {self.workspace.location}; "
            "what was made so far is kept, so run the command again"
        )


def snapshot_path(number: int) -> str:
    return f"{SNAPSHOTS}/{number:010}.json"
