"""Where a site's posts have their title and body.

Long posts show it plainly. What they agree on then serves for one-liners, posters and lists of
links, and keeps summaries and editors' lines out of the text.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crawler.page import Box, Page, box_totals

MIN_VOTES = 3
AGREEMENT = 0.9
MIN_LENGTH = 150
BODY_SHARE = 0.65


class Layout(NamedTuple):
    title: str
    body: str
    """Places."""
    skipped: int
    """Boxes in the body's place that come between the two, as in a layout of tables."""


class Example(NamedTuple):
    """A page that reads as a post without a layout."""

    page: Page
    title: int
    body: frozenset[int]


def learn_layouts(examples: Sequence[Example]) -> list[Layout]:
    by_title: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        if _length(example) >= MIN_LENGTH:
            by_title[example.page.blocks[example.title].box.place].append(example)
    layouts = []
    for alike in by_title.values():
        if len({page.blocks[title].text for page, title, _ in alike}) <= len(alike) / 2:
            continue  # a section's name was taken for the title
        longer = sorted(alike, key=_length)[-max(MIN_VOTES, len(alike) // 2) :]
        ballots = list(map(_candidates, longer))
        votes = Counter(layout for ballot in ballots for layout in ballot)
        enough = max(MIN_VOTES, AGREEMENT * len(ballots))
        if agreed := [layout for layout, count in votes.items() if count >= enough]:
            # Within the innermost named box, the nameless ones were pasted with the text.
            layouts.append(max(agreed, key=lambda it: (not it.body.endswith("."), len(it.body))))
    return layouts


def find_body(page: Page, title: int, layouts: Sequence[Layout]) -> range | None:
    for layout in layouts:
        if layout.title == page.blocks[title].box.place:
            boxes = _after(page, title, layout.body)[layout.skipped :]
            return range(boxes[0].start, boxes[0].end) if boxes else None
    return None


def _length(example: Example) -> int:
    return sum(len(example.page.blocks[at].text) for at in example.body)


def _candidates(example: Example) -> Iterator[Layout]:
    page, title, body = example
    length_in = box_totals(len(block.text) * (at in body) for at, block in enumerate(page.blocks))
    most = BODY_SHARE * length_in(page.boxes[0])
    for box in page.boxes:
        if box.start > title and box.tag != "p" and length_in(box) >= most:
            skipped = _after(page, title, box.place).index(box)
            yield Layout(page.blocks[title].box.place, box.place, skipped)


def _after(page: Page, title: int, place: str) -> list[Box]:
    return [box for box in page.boxes if box.place == place and box.start > title]
