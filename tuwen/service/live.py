"""Keep the newest index open, and switch to the next while requests go on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
from PIL import Image

from corpus.errors import DamagedError, WorkspaceError
from corpus.indexes import live_of
from corpus.media import to_jpeg
from corpus.outages import hurried
from corpus.settings import Settings
from corpus.takedowns import pending_takedowns
from corpus.workspace import Workspace
from modeling.pieces import QUERY_CHARACTERS
from retrieval.request import Request
from retrieval.search import Searcher
from tuwen.service.catalogue import Catalogue

PAUSES_AFTER_FAULT = 5

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Edition:
    """One snapshot, opened. It is freed when the last request that uses it ends."""

    searcher: Searcher
    catalogue: Catalogue


class LiveIndex:
    """It holds no reader's claim, or `forget` and `gc` would wait for it and never compact."""

    def __init__(
        self, workspace: Workspace, settings: Settings, report: Callable[[str], None]
    ) -> None:
        self._workspace, self._settings, self._report = workspace, settings, report
        self._switching = threading.Lock()
        self._shows_too_much = False
        self.edition = self._open(None)
        self.switches = 0
        self.fault: str | None = None
        """Why the newest snapshot is not the open one."""

    @property
    def is_closed(self) -> bool:
        return self._shows_too_much and self.fault is not None

    @hurried()
    def use(self, work: Callable[[Edition], Answer]) -> Answer:
        while True:
            if self._shows_too_much:
                with self._switching:
                    if self._shows_too_much:
                        raise WorkspaceError(f"a takedown or a hold is not in force: {self.fault}")
            edition = self.edition
            try:
                return work(edition)
            except DamagedError as error:  # or a writer has replaced the unit since the last look
                self.refresh()
                if self.edition is edition:
                    self._workspace.note_damage(error)
                    raise

    @hurried()
    def refresh(self) -> None:
        with self._switching:
            try:
                if not self.edition.searcher.is_current():
                    self._switch()
                self.fault, self._shows_too_much = None, False
            except Exception as error:  # whatever it is, the open index is still good
                if self.fault != (fault := str(error) or repr(error)):
                    self._report(f"cannot switch to the newest index: {fault}")
                self.fault = fault

    @contextmanager
    def following(self, seconds: float) -> Iterator[None]:
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(seconds * (PAUSES_AFTER_FAULT if self.fault else 1)):
                self.refresh()

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            stop.set()
            follower.join()

    def _switch(self) -> None:
        workspace, before = self._workspace, self.edition.searcher.snapshot
        unknown = pending_takedowns(workspace, before) - self.edition.searcher.takedowns
        self._shows_too_much |= bool(unknown)
        held = workspace.snapshot().screening.held
        self._shows_too_much |= any(map(self.edition.searcher.shows, held))
        self.edition = self._open(self.edition.catalogue)
        self.switches += 1
        pa.default_memory_pool().release_unused()
        if (live := live_of(self.edition.searcher.snapshot)) != before.live:
            self._report(f"index {live.index[:12]} is live")

    def _open(self, earlier: Catalogue | None) -> Edition:
        with self._workspace.reading() as snapshot:
            searcher = Searcher(self._workspace, self._settings, snapshot)
            catalogue = Catalogue(self._workspace, snapshot, earlier)
        self._warm(searcher)
        return Edition(searcher, catalogue)

    def _warm(self, searcher: Searcher) -> None:
        """All of these are made on first use, which is not to be a visitor's."""
        _ = searcher.counts, searcher.sources
        # One this long loads the whole tokenizer, too.
        next(searcher.by_texts(["图文" * QUERY_CHARACTERS], Request(find="posts")))
        searcher.embed_images([to_jpeg(Image.new("RGB", (64, 64)), self._settings.shards)])
