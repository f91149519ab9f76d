"""A page as the crawler sees it: a run of blocks, each a line of text, a picture or a PDF."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date
from itertools import accumulate
from typing import NamedTuple

from crawler.profile import Profile


@dataclass(eq=False, slots=True)
class Box:
    """A block-level element, and the stretch of the page's blocks that it holds."""

    tag: str
    names: str
    """Its classes and id."""
    place: str
    """Its path from the body, which is alike on pages that share a layout."""
    parent: "Box | None"
    start: int
    end: int = 0
    children: "list[Box]" = field(default_factory=list)

    def holds(self, position: int | None) -> bool:
        return position is not None and self.start <= position < self.end


Picture = tuple[str, ...]
"""The addresses of one picture: the full size first, and the one that the page shows last."""


class Block(NamedTuple):
    box: Box
    text: str = ""
    picture: Picture = ()
    pdf: str = ""
    link_share: float = 0
    """How much of it links to other pages."""

    @property
    def embed(self) -> str:
        """The address of its picture or PDF."""
        return self.picture[-1] if self.picture else self.pdf


class Anchor(NamedTuple):
    url: str
    label: str
    tooltip: str
    box: Box
    at: int
    """The position of its first block."""


class Selected(NamedTuple):
    """What a profile's selectors have found."""

    title: str | None = None
    author: str | None = None
    published: date | None = None
    body: range | None = None


@dataclass(frozen=True)
class Page:
    url: str
    links: dict[str, str]
    """Each with the text of its shortest anchor."""
    title: str = ""
    meta: dict[str, str] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    """Outermost first."""
    anchors: list[Anchor] = field(default_factory=list)
    """The visible links."""
    maps: list[str] = field(default_factory=list)
    """The sitemaps and feeds that it names."""
    is_signpost: bool = False
    """It only points to other pages: a sitemap, a feed, a frameset or a redirect."""
    asks_password: bool = False
    profile: Profile | None = None
    selected: Selected = field(default_factory=Selected)


def box_totals(amounts: Iterable[int]) -> Callable[[Box], int]:
    """From an amount for each block, the sum within any box."""
    before = list(accumulate(amounts, initial=0))
    return lambda box: before[box.end] - before[box.start]


def tidy(text: str) -> str:
    text = " ".join(text.split())
    return text if text.isprintable() else " ".join(text.translate(_INVISIBLE).split())


_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff\x00"))
