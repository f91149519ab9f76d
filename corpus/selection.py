"""Which of the posts that have not been prepared a backfill takes."""

from collections import Counter
from collections.abc import Collection
from datetime import date

from corpus.errors import InputError
from corpus.posts import current_rows
from corpus.records import Document
from corpus.rewriting import Rewrite
from corpus.units import Units, find_by_prefix


class Period(Document):
    """Both ends count. An undated post lies in no period that has an end."""

    since: date | None = None
    until: date | None = None

    def model_post_init(self, _: object) -> None:
        if self.since and self.until and self.since > self.until:
            raise InputError(f"--since {self.since} is later than --until {self.until}")

    def holds(self, day: date | None) -> bool:
        if day is None:
            return not (self.since or self.until)
        return (self.since or day) <= day <= (self.until or day)


class Selection(Period):
    batches: tuple[str, ...] = ()
    """Ids, or their beginnings."""

    def __bool__(self) -> bool:
        return bool(self.since or self.until or self.batches)

    def choose(
        self, units: Units, batches: list[str], prepared: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """The batches that are taken whole, and those that are taken in part."""
        given = {find_by_prefix(batches, prefix, "--batch", "batch") for prefix in self.batches}
        named = given or set(batches)
        unprepared = named.difference(prepared)
        waiting = [name for name in batches if name in unprepared]
        if not (self.since or self.until):
            return waiting, []
        rows = current_rows(units, batches, "published")
        counts = Counter((row["unit"], self.holds(row["published"])) for row in rows)
        touched = [name for name in waiting if counts[name, True]]
        whole = [name for name in touched if not counts[name, False]]
        return whole, [name for name in touched if counts[name, False]]

    def add_to(self, rewrite: Rewrite) -> None:
        whole, mixed = self.choose(rewrite.units, rewrite.batches, rewrite.prepared)
        rewrite.prepared.update(whole)
        for name in mixed:
            rest = rewrite.copy([name], lambda p: None if self.holds(p.published) else p)
            taken = rewrite.copy(
                [name], lambda p: p if self.holds(p.published) else None, tombstones=False
            )
            rewrite.replace([name], [*rest, *taken])
            rewrite.prepared.update(taken)
