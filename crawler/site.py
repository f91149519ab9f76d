"""Crawl one source: pages in; batches, a ledger and a report out."""

from collections.abc import Callable

from corpus.batches import BatchWriter, Version
from corpus.records import SetAside
from corpus.reports import SourceReport, add_batch, read_standing
from corpus.settings import Source
from corpus.takedowns import read_marks
from corpus.workspace import JOURNALS, Writer
from crawler.downloader import Downloader
from crawler.fetcher import Fetcher
from crawler.frontier import Frontier
from crawler.images import ImageFetcher
from crawler.journal import Journal
from crawler.memory import Memory
from crawler.messages import Order
from crawler.pace import OutOfTimeError
from crawler.reading import Reader
from crawler.recorder import Recorder
from crawler.removals import Removals
from crawler.urls import Scope
from crawler.walk import UnreachableError, Walk

# The ledger is saved after each batch, or after this much without one.
SAVE_PAGES = 2000
SAVE_BYTES = 256 << 20


class SiteCrawl:
    def __init__(
        self,
        source: Source,
        order: Order,
        downloader: Downloader,
        writer: Writer,
        known: dict[str, Version],
    ) -> None:
        workspace, settings = writer.workspace, order.settings
        forgotten = read_marks(workspace)
        standing = read_standing(workspace, source.name)
        self._name, self._order, self._writer = source.name, order, writer
        self._last = standing.report if standing else SourceReport(name=source.name)
        self._scope = Scope(source)
        self._memory = Memory(workspace, source, known)
        entries = self._memory.entries
        self._journal = Journal(workspace.series(JOURNALS, source.name))
        budget = settings.budget if source.budget is None else source.budget
        fetcher = Fetcher(downloader, settings.user_agent, budget, self._journal)
        self._batches = BatchWriter(workspace.batches, known, self._publish)
        self._frontier = Frontier(entries, self._scope, forgotten, self._last.cursor)
        self._walk = Walk(fetcher, self._scope, self._frontier, settings.max_pages)
        images = ImageFetcher(fetcher, self._scope, self._batches, forgotten)
        self._reader = Reader(
            source.name, self._memory.template, entries, fetcher, images, self._batches
        )
        self._recorder = Recorder(
            source.name, self._scope.start_urls, entries, self._batches, forgotten
        )
        self._removals = Removals(entries, self._recorder)
        self._has_published = False
        self._unsaved_pages = 0

    async def run(self, on_page: Callable[[], None]) -> SourceReport:
        is_complete, turned_away = False, ""
        try:
            await self._crawl(on_page)
            is_complete = not self._pages_left
        except OutOfTimeError as cause:
            turned_away = str(cause)
        except UnreachableError as cause:
            return SourceReport(name=self._name, error=str(cause), cursor=self._last.cursor)
        recorder, entries = self._recorder, self._memory.entries
        error = self._failure(is_complete)
        removed = 0
        if is_complete and (
            self._order.confirm_removals or not (error or self._removals.are_too_many())
        ):
            removed = self._removals.carry_out()
        self._memory.is_mid_round &= not is_complete
        for entry in entries.values() if is_complete else ():
            entry.is_new = False
        report = SourceReport(
            name=self._name,
            posts=self._found,
            changed=len(recorder.changed),
            removed=removed,
            unconfirmed_removals=len(self._removals.gone()) if is_complete else 0,
            rechecked=max(0, self._rechecked - removed),
            listed=sum(e.own_links for e in entries.values() if e.is_hub) if is_complete else None,
            pages_left=0 if is_complete else max(1, self._pages_left),
            cursor=self._frontier.cursor,
            set_aside=tuple(
                SetAside(source=self._name, reason=problem)
                for entry in entries.values()
                for problem in entry.problems
            ),
            error=turned_away or (None if removed else error),
        )
        # What a first crawl has learned from a login wall is not worth keeping.
        if not error or self._removals.posts or removed:
            self._save()
        if is_complete:
            self._journal.clear()
        return report

    async def _crawl(self, on_page: Callable[[], None]) -> None:
        frontier, memory, order = self._frontier, self._memory, self._order
        frontier.start(order.settings, order.full, memory.is_mid_round)
        memory.is_mid_round |= not order.full
        await self._read_queue(on_page)
        while not self._pages_left and self._queue_follow_ups():
            await self._read_queue(on_page)
        if not self._pages_left and self._recorder.found and memory.has_outgrown_template():
            memory.read_all_again("it has doubled")
            self._reader.template, self._recorder.done = None, set()
            self._walk.allowance = order.settings.max_pages  # or the sample might be no pages
            frontier.start(order.settings, order.full, is_mid_round=True)
            await self._read_queue(on_page)

    @property
    def _pages_left(self) -> int:
        return self._frontier.pages_left(self._recorder.done)

    @property
    def _found(self) -> int:
        """In this round, whose earlier crawls count too."""
        return len(self._recorder.found) + (self._last.posts if self._last.pages_left else 0)

    @property
    def _rechecked(self) -> int:
        earlier = self._last.rechecked if self._last.pages_left else 0
        return len(self._recorder.rechecked) + earlier

    def _queue_follow_ups(self) -> bool:
        if self._frontier.check_other_urls(self._recorder.in_doubt):
            return True
        is_needed = self._removals.needs_wider_check(
            self._rechecked, self._found, self._order.confirm_removals
        )
        return is_needed and self._frontier.recheck(max(1, self._rechecked))

    async def _read_queue(self, on_page: Callable[[], None]) -> None:
        async for reading in self._reader.read(self._walk.visits()):
            self._recorder.record(reading)
            self._journal.settle(reading.visit.url)
            self._journal.settle(reading.visit.final_url)
            on_page()
            self._unsaved_pages += 1
            is_overdue = self._unsaved_pages >= SAVE_PAGES or self._journal.size >= SAVE_BYTES
            if self._has_published or is_overdue:
                self._save()
        self._recorder.judge_rewrites(self._order.confirm_removals)

    def _publish(self, batch: str) -> None:
        add_batch(self._writer, batch)
        self._has_published = True

    def _save(self) -> None:
        """In this order, a URL is done only once its post and its links are committed."""
        self._batches.flush()
        self._memory.template = self._reader.template
        self._memory.save()
        self._journal.cut_back()
        self._has_published, self._unsaved_pages = False, 0

    def _failure(self, is_complete: bool) -> str | None:
        recorder = self._recorder
        if self._found or not is_complete:
            return None
        if recorder.rechecked:
            return (
                f"none of the {len(recorder.rechecked)} known post(s) that were rechecked is there"
            )
        if self._removals.posts or recorder.withheld:
            return None
        return f"no post was found on its {recorder.answered} page(s)"
