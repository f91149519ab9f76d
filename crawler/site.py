"""Crawl one source: pages in; batches, a ledger and a report out."""

from collections.abc import Callable, Iterator

from corpus.batches import BatchWriter, Version
from corpus.ledger import Entry
from corpus.records import SetAside
from corpus.reports import SourceReport, add_batch, read_standing
from corpus.settings import Source
from corpus.takedowns import read_marks
from corpus.workspace import JOURNALS, Writer
from crawler.downloader import Downloader
from crawler.echoes import describe_unfollowed
from crawler.failures import LOG_IN
from crawler.fetcher import Fetcher
from crawler.frontier import Frontier
from crawler.galleries import Collector
from crawler.journal import Journal
from crawler.memory import Memory
from crawler.messages import Order
from crawler.pace import OutOfTimeError
from crawler.reading import Reader, Reading
from crawler.recorder import Recorder
from crawler.removals import Removals
from crawler.sampling import Sampler
from crawler.scope import Scope
from crawler.visits import Visit, Visitor
from crawler.walk import UnreachableError, Walk, in_order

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
        self._memory = Memory(workspace, source, settings, order.mask, known)
        self._scope = Scope(source, self._memory.areas)
        entries = self._memory.entries
        self._journal = Journal(workspace.series(JOURNALS, source.name))
        budget = settings.budget if source.budget is None else source.budget
        fetcher = Fetcher(downloader, self._scope, settings.user_agent, budget, self._journal)
        self._batches = BatchWriter(workspace.batches, known, self._publish)
        self._frontier = Frontier(entries, self._scope, forgotten, self._last.cursor)
        visitor = Visitor(fetcher, self._scope, self._memory.profiles)
        self._walk = Walk(visitor, self._scope, self._frontier, settings.max_pages)
        collector = Collector(fetcher, self._scope, self._batches, forgotten)
        others = [Scope(other) for other in order.sources if other != source]
        self._reader = Reader(
            source.name, self._scope, others, order.mask, visitor, collector, self._batches
        )
        self._sampler = Sampler(self._memory, fetcher)
        self._recorder = Recorder(source.name, self._scope, entries, self._batches, forgotten)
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
            self._judge_rewrites()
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
            set_aside=tuple(SetAside(source=self._name, reason=line) for line in self._problems()),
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
            memory.template, self._recorder.done = None, set()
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
        visits = self._sampler.after_learning(self._walk.visits())
        async for reading in in_order(visits, self._read):
            self._recorder.record(reading)
            self._journal.settle(reading.visit.url)
            self._journal.settle(reading.visit.final_url)
            on_page()
            self._unsaved_pages += 1
            is_overdue = self._unsaved_pages >= SAVE_PAGES or self._journal.size >= SAVE_BYTES
            if self._has_published or is_overdue:
                self._save()
        self._judge_rewrites()

    def _judge_rewrites(self) -> None:
        self._recorder.judge_rewrites(self._order.confirm_removals, self._pages_left)

    async def _read(self, visit: Visit) -> Reading:
        assert self._memory.template
        entry = self._memory.entries.get(visit.final_url, Entry())
        return await self._reader.read(visit, self._memory.template, entry)

    def _publish(self, batch: str) -> None:
        add_batch(self._writer, batch)
        self._has_published = True

    def _save(self) -> None:
        """In this order, a URL is done only once its post and its links are committed."""
        self._batches.flush()
        self._memory.save()
        self._journal.cut_back()
        self._has_published, self._unsaved_pages = False, 0

    def _problems(self) -> Iterator[str]:
        entries = self._memory.entries
        yield from (problem for entry in entries.values() for problem in entry.problems)
        yield from describe_unfollowed(entries, self._order.settings.max_depth)

    def _failure(self, is_complete: bool) -> str | None:
        recorder, entries = self._recorder, self._memory.entries.values()
        if not is_complete:
            return None
        walled = sum(entry.is_walled for entry in entries)
        still_open = sum(bool(entry.post) and not entry.is_walled for entry in entries)
        if walled > (still_open if self._found else 0):
            return f"{walled} of its pages are behind a login wall or refuse crawlers; {LOG_IN}"
        if self._found:
            return None
        if recorder.rechecked:
            return (
                f"none of the {len(recorder.rechecked)} known post(s) that were rechecked is there"
            )
        if self._removals.posts or recorder.withheld:
            return None
        return f"no post was found on its {recorder.answered} page(s)"
