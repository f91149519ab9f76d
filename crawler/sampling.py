"""Hold a site's first visits back until its template has been learned from them."""

from collections.abc import AsyncIterator

from corpus.ledger import count_pages
from crawler import template as templates
from crawler.extraction import learn_template
from crawler.fetcher import Fetcher
from crawler.memory import Memory
from crawler.visits import Visit

HURRIED_SAMPLE = 20
SAMPLE_BYTES = 48 << 20


class Sampler:
    def __init__(self, memory: Memory, fetcher: Fetcher) -> None:
        self._memory = memory
        self._fetcher = fetcher

    async def after_learning(self, visits: AsyncIterator[Visit]) -> AsyncIterator[Visit]:
        memory = self._memory
        held: list[Visit] = []
        pages = size = 0
        async for visit in visits:
            held.append(visit)
            pages, size = pages + (visit.page is not None), size + visit.size
            if memory.template is None and (pages >= self._enough or size >= SAMPLE_BYTES):
                self._learn(held, is_final=True)
            while memory.template and held:
                yield held.pop(0)
        if memory.template is None:
            self._learn(held, is_final=False)
        for visit in held:
            yield visit

    @property
    def _enough(self) -> int:
        return HURRIED_SAMPLE if self._fetcher.is_past_half_time else templates.SAMPLE_PAGES

    def _learn(self, held: list[Visit], is_final: bool) -> None:
        template = learn_template([visit.page for visit in held if visit.page])
        pages = max(template.pages, count_pages(self._memory.entries))
        self._memory.template = template.model_copy(update={"pages": pages, "is_final": is_final})
