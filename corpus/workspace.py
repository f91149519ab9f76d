"""The workspace: its units, and the numbered snapshots that say which of them are current."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import Field, ValidationError

from corpus.errors import InputError, WorkspaceError
from corpus.lease import lease
from corpus.records import Document
from corpus.store import Store
from corpus.units import Units

FORMAT = 1
FORMAT_FILE = "format.json"


class Live(Document):
    """A model and the index of its vectors; they are only ever switched together."""

    model: str
    index: str


class Snapshot(Document):
    number: int = 0
    batches: tuple[str, ...] = ()
    """Oldest first: a later batch's version of a post replaces an earlier one's."""
    reports: dict[str, str] = Field(default_factory=dict)
    """For each source, the report of its latest crawl or import."""
    shards: tuple[str, ...] = ()
    """What `prepare` last made of the batches, in their order."""
    shard_recipe: str | None = None
    """Names the settings and OCR weights that they were made with."""
    trained: str | None = None
    """The model that `train` last made, accepted or not."""
    accepted: str | None = None
    """The model that `embed` and `index` work with."""
    live: Live | None = None
    rollback: Live | None = None


class Workspace:
    def __init__(self, location: str) -> None:
        self.store = Store(location)
        self.batches = Units(self.store, "batches")
        self.reports = Units(self.store, "reports")
        self.shards = Units(self.store, "shards")
        self.models = Units(self.store, "models")
        self.vectors = Units(self.store, "vectors")
        self.segments = Units(self.store, "segments")
        self.indexes = Units(self.store, "indexes")

    @property
    def location(self) -> str:
        return self.store.location

    def snapshot(self) -> Snapshot:
        """The newest snapshot."""
        self._check_format()
        names = self.store.list("snapshots")
        if not names:
            return Snapshot()
        path = f"snapshots/{names[-1]}"
        try:
            return Snapshot.model_validate_json(self.store.read(path))
        except ValidationError:
            raise WorkspaceError(
                f"{self.store.url(path)} is unreadable; delete it to go back one snapshot"
            ) from None

    @contextmanager
    def writing(self, create: bool = True) -> Iterator["Writer"]:
        """Hold the workspace as its only writer. Only a new or empty folder is made into one."""
        if create and not self.store.list():
            self.store.put(FORMAT_FILE, json.dumps({"tuwen_format": FORMAT}).encode())
        self._check_format()
        with lease(self.store):
            yield Writer(self)

    def _check_format(self) -> None:
        if not self.store.exists(FORMAT_FILE):
            raise InputError(
                f"{self.location} is not a workspace; `tuwen run URL` makes one in a new or empty "
                "folder, which -w names"
            )
        try:
            version = json.loads(self.store.read(FORMAT_FILE))["tuwen_format"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.store.url(FORMAT_FILE)} is not tuwen's") from None
        if version != FORMAT:
            raise InputError(
                f"{self.location} has format {version}, and this tuwen reads format {FORMAT}; "
                "upgrade tuwen"
            )


class Writer:
    """The right to publish snapshots."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.snapshot = workspace.snapshot()

    def publish(self, **changes: Any) -> None:
        """Put the next snapshot, unless it would say what the last one says."""
        if all(getattr(self.snapshot, field) == value for field, value in changes.items()):
            return
        snapshot = self.snapshot.model_copy(update=changes | {"number": self.snapshot.number + 1})
        document = snapshot.model_dump_json(indent=1).encode()
        if not self.workspace.store.put(f"snapshots/{snapshot.number:010}.json", document):
            raise WorkspaceError(
                f"another writer took over {self.workspace.location}; "
                "what was made so far is kept, so run the command again"
            )
        self.snapshot = snapshot
