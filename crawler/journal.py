"""The responses that a crawl has received and not yet turned into batches and ledger entries.

A killed crawl starts again from its last saved ledger, and is answered from here.
"""

import asyncio
import json
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from corpus.errors import DamagedError
from corpus.units import Series

PACK = "responses.pack"  # a line of JSON that lists them, and then their bodies
GROUP_SIZE = 16
GROUP_SECONDS = 5


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


Answers = dict[tuple[str, str], Answer]
"""By the page that they were fetched for, and the request."""


class Journal:
    def __init__(self, series: Series) -> None:
        self._series = series
        self._open: dict[str, dict[str, Answer]] = {}
        self._unwritten: Answers = {}
        self._timer: asyncio.TimerHandle | None = None
        self._thread = ThreadPoolExecutor(1)  # the crawl goes on while the store is busy
        self._writing: Future[None] | None = None
        self.size = 0
        """Bytes recorded since it was last cut back."""
        for answers in series.store.map(partial(_read, series), series.names()):
            for (page, request), answer in answers.items():
                self._open.setdefault(page, {})[request] = answer

    def replay(self, page: str, request: str) -> Answer | None:
        return self._open.get(page, {}).get(request)

    def record(self, page: str, request: str, answer: Answer) -> None:
        self._open.setdefault(page, {})[request] = self._unwritten[page, request] = answer
        self.size += len(answer.body)
        if len(self._unwritten) >= GROUP_SIZE:
            self._write()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(GROUP_SECONDS, self._write)

    def settle(self, page: str) -> None:
        """The page's outcome will be in the next batch and ledger."""
        self._open.pop(page, None)

    def cut_back(self) -> None:
        """Once those are saved, keep only what belongs to unsettled pages."""
        self._unwritten = {
            (page, request): answer
            for page, answers in self._open.items()
            for request, answer in answers.items()
        }
        self.size = 0
        is_empty = not self._unwritten
        self._write()
        self._finish_writing()
        if not is_empty:
            self._series.drop_older()
        else:
            self._series.clear()

    def clear(self) -> None:
        self._open = {}
        self.cut_back()

    def _write(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if not (answers := self._unwritten):
            return
        ends = accumulate(len(answer.body) for answer in answers.values())
        index = [
            (*key, answer.status, answer.headers, end - len(answer.body), end)
            for (key, answer), end in zip(answers.items(), ends, strict=True)
        ]
        bodies = b"".join(answer.body for answer in answers.values())
        self._finish_writing()
        pack = json.dumps(index).encode() + b"\n" + bodies
        self._writing = self._thread.submit(self._series.append, {PACK: pack})
        self._unwritten = {}

    def _finish_writing(self) -> None:
        if self._writing:
            self._writing.result()


def _read(series: Series, name: str) -> Answers:
    try:
        index, _, bodies = series[name].read(PACK).partition(b"\n")
    except DamagedError:  # those responses are fetched again
        return {}
    return {
        (page, request): Answer(status, headers, bodies[start:end])
        for page, request, status, headers, start, end in json.loads(index)
    }
