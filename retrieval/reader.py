"""An open index: its segments and its model, which turn queries' features into hits."""

from collections.abc import Iterable, Iterator
from datetime import date
from functools import lru_cache

from corpus.records import CLIPS
from corpus.units import Unit
from modeling.model import Model
from modeling.model_unit import read_card, read_model, read_transition
from modeling.transition import Space
from retrieval.hits import Hit, collapse, to_hit
from retrieval.ranking import Found, Queries, one_of, rank
from retrieval.request import Filters, Request
from retrieval.scope import Scope
from retrieval.segment import Segment

SCOPES_KEPT = 4
ROOM_FOR_COPIES = 6


class Reader:
    def __init__(self, segments: Iterable[Segment], model: Unit, effort: int | None = None) -> None:
        self.segments = list(segments)
        self.card = read_card(model)
        self.models: dict[Space, Model] = {"image": read_model(model)}
        for kind in CLIPS:
            if self.holds(kind):
                self.models[kind] = read_model(model, kind=kind)
        self.transition = read_transition(model) if self.card.can_find("image_b") else None
        self._effort = effort
        segments = self.segments  # not `self`, or only the garbage collector would unmap them

        @lru_cache(SCOPES_KEPT)
        def scopes(spaces: frozenset[Space], filters: Filters) -> list[Scope]:
            return [Scope.of(segment, spaces, filters) for segment in segments]

        self.scopes = scopes

    def holds(self, space: Space) -> bool:
        return any(segment.galleries.get(space) for segment in self.segments)

    def hits(self, queries: Queries, request: Request) -> Iterator[list[Hit]]:
        scopes = self.scopes(frozenset(queries), request.filters)
        count = request.k + ROOM_FOR_COPIES
        for row, ranked in enumerate(rank(scopes, queries, count, self._effort)):
            query = one_of(queries, row)
            best = self._distinct(scopes, query, ranked, count, request)
            hits = [to_hit(found, copies, query) for found, copies in best]
            hits.sort(key=lambda hit: (-hit.score, hit.post, hit.sha256 or ""))
            if request.sort == "date":
                hits.sort(key=lambda hit: hit.published or date.min, reverse=True)
            yield hits

    def _distinct(
        self, scopes: list[Scope], query: Queries, ranked: list[Found], count: int, request: Request
    ) -> list[tuple[Found, int]]:
        """Looks further for as long as copies leave it short of k."""
        least = request.min_score
        while True:
            ranked = [one for one in ranked if least is None or round(one.score, 4) >= least]
            best = collapse(ranked, request.k)
            if len(best) == request.k or len(ranked) < count:
                return best
            count *= 4
            (ranked,) = rank(scopes, query, count, self._effort)
