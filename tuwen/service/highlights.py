"""Find a query's words in a text, however either is spelled, and in the lines of an image."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from corpus.records import Line, Text
from corpus.spelling import HAN_RUN, unify
from corpus.words import ENGLISH_FILLERS, HAN_PAIR, fold, segment

Span = tuple[int, int]
Box = tuple[float, float, float, float]

# With all the words of a whole post, everything would be marked.
MAX_QUERY = 200
SEARCHED, LEAD, GLANCE = 30_000, 6, 30  # characters: of a post, before a match, and on a card
FILLERS = ENGLISH_FILLERS.union("的了着过在是和与及或对于之为把被有一个")
LETTER = r"[a-z0-9\u00df-\u052f\u1100-\u11ff]"


class _Spellings(dict[int, str]):
    """Each character as search folds it. Accents are split off, so both ways to type them agree."""

    def __missing__(self, code: int) -> str:
        self[code] = unicodedata.normalize("NFD", unify(fold(chr(code))))
        return self[code]


SPELLINGS = _Spellings()


class Highlighter:
    def __init__(self, query: str, dictionary: str) -> None:
        """`dictionary` is the index's."""
        start = query[:MAX_QUERY]
        words = set(segment(Text("", start), dictionary).words)
        terms = {*(words - FILLERS or words), *HAN_PAIR.findall(fold(start))}
        longest_first = sorted({term.translate(SPELLINGS) for term in terms}, key=len, reverse=True)
        either = "|".join(map(_pattern, longest_first))
        self._terms = re.compile(f"(?=({either}))") if either else None

    def spans(self, text: str) -> list[Span]:
        """Start and end, in code points; in order, and never touching."""
        if self._terms is None:
            return []
        folded = text.translate(SPELLINGS)
        found = [match.span(1) for match in self._terms.finditer(folded)]
        if found and len(folded) != len(text):  # no character folds to nothing
            ends = list(accumulate(len(SPELLINGS[ord(character)]) for character in text))
            found = [(bisect_right(ends, a), bisect_left(ends, b) + 1) for a, b in found]
        spans: list[Span] = []
        for start, end in found:
            if spans and start <= spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            else:
                spans.append((start, end))
        return spans

    def passage(self, texts: Iterable[str], length: int) -> str | None:
        """From where most of the query's words stand together. None if it has none of them."""
        text = "\n".join(texts)
        best = min(self._glances(text[:SEARCHED]), default=None)
        if best is None:
            return None
        start = max(0, best[1] - LEAD)
        return "…" * bool(start) + text[start : start + length]

    def _glances(self, text: str) -> Iterator[tuple[int, int]]:
        """For each match: minus the number of distinct marked characters near it, and its start."""
        spans = self.spans(text)
        for place, (start, _) in enumerate(spans):
            near = spans[place : bisect_left(spans, (start + GLANCE, 0))]
            yield -len({character for a, b in near for character in text[a:b]}), start


def box_of(span: Span, line: Line, size: tuple[int, int]) -> Box:
    """OCR gives only the line's box, which is shared out by the widths of its characters."""
    widths = (2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in line.text)
    edges = list(accumulate(widths, initial=0))
    left, top, right, bottom = line.box
    start, end = (edges[place] / edges[-1] for place in span)
    if (bottom - top) * size[1] > (right - left) * size[0]:  # it runs downward
        return left, top + (bottom - top) * start, right, top + (bottom - top) * end
    return left + (right - left) * start, top, left + (right - left) * end, bottom


def _pattern(term: str) -> str:
    """Where words stand between spaces, a part of one is no match."""
    return (
        re.escape(term) if HAN_RUN.search(term) else f"(?<!{LETTER}){re.escape(term)}(?!{LETTER})"
    )
