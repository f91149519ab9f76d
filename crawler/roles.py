"""What each block of a page is there for. Blocks are referred to by their position."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from crawler.byline import COUNTER
from crawler.page import Block, Box, Page
from crawler.template import Template

HEADINGS = ("h1", "h2", "h3", "h4")
TITLE_NAMES = re.compile(r"title|(?<![a-z])(tit|bt|subject)(?![a-z])")
TITLE_META = ("og:title", "articletitle")
SITE_NAME_PLACES = re.compile(r"/nav\.|logo|brand|site-?(title|name)|/footer\.|/body\./header\.")
ASIDE_TAGS = ("nav", "aside", "footer", "header")
ASIDE_NAMES = re.compile(
    r"(?<![a-z])(nav|navbar|menu|header|foot|footer|sidebar|breadcrumbs?|crumbs?|comments?|share|"
    r"related|banner|logo|copyright|pagination|pager|paging|tags)(?![a-z])"
)
CONTROLS = re.compile(
    r"[«<【\[]?\s*[上下前后]一[篇条页]\s*([:：】\]]|$)|(您的|当前|现在)位置|分享到?\s*[:：]|"
    r"[【\[]\s*(关闭|打印)|(浏览|阅读|点击|访问)(次数|量|数)?\s*[:：(（]?\s*\d*\s*[次)）]?$|"
    rf"(已有)?\s*{COUNTER}$|(发表|添加)评论|评论\s*[(（]\s*\d"
)
MAX_CONTROL_LENGTH = 100
MAX_ENTRY_LENGTH = 600
MIN_BULK_LENGTH = 200


class Roles:
    def __init__(self, page: Page, template: Template) -> None:
        self._page = page
        self.controls = self._where(
            lambda block: _is_control(block) or block.text.endswith(page.url)
        )
        """Paging, counters, breadcrumbs, the permalink and the like."""
        self.furniture = self._where(template.is_furniture) | self.controls
        self.linked = self._where(lambda block: block.link_share > 0.5)
        self.title = self._declared_title(template)
        self.aside = _within(self._aside_boxes())
        self.listed = _within(self._entry_boxes())
        others = self.furniture | self.linked | self.aside | self.listed
        self.own = set(range(len(page.blocks))) - others
        """What the page itself has to say."""

    def _where(self, test: Callable[[Block], bool]) -> set[int]:
        return {at for at, block in enumerate(self._page.blocks) if test(block)}

    def _declared_title(self, template: Template) -> int | None:
        """The line that the page's `<title>` quotes."""
        page = self._page
        declared = [page.meta.get(name, "") for name in TITLE_META]
        declared += [] if template.is_shared(page.title) else [page.title]
        haystack = "\n".join(map(_letters, declared))
        quoted = self._where(
            lambda b: len(letters := _letters(b.text)) >= 2 and letters in haystack
        )

        def rank(at: int) -> tuple[bool, int, bool]:
            block = page.blocks[at]
            return not names_the_site(block), len(_letters(block.text)), is_heading(block)

        return max(sorted(quoted - self.furniture - self.linked), key=rank, default=None)

    def _aside_boxes(self) -> Iterator[Box]:
        """Menus, footers and the like, unless the name is on a wrapper around the post itself."""
        prose_in = box_totals(
            len(block.text) * (at not in self.furniture and at not in self.linked)
            for at, block in enumerate(self._page.blocks)
        )
        bulk = max(MIN_BULK_LENGTH, prose_in(self._page.boxes[0]) / 2)
        for box in self._page.boxes:
            if box.tag in ASIDE_TAGS or (box.tag != "body" and ASIDE_NAMES.search(box.names)):
                holds_bulk = prose_in(box) > bulk and "comment" not in box.names
                if not (holds_bulk or box.holds(self.title)):
                    yield box

    def _entry_boxes(self) -> Iterator[Box]:
        """A list's entries: look-alike siblings, each a linked headline and little else."""
        blocks = self._page.blocks
        length_of = box_totals(len(block.text) for block in blocks)
        headlines_in = box_totals(
            block.link_share > 0.25 and at not in self.furniture and len(block.text) >= 2
            for at, block in enumerate(blocks)
        )

        def is_entry(box: Box) -> bool:
            is_short = length_of(box) <= MAX_ENTRY_LENGTH
            return is_short and headlines_in(box) > 0 and not box.holds(self.title)

        def opens_with_linked_heading(box: Box) -> bool:
            return box.start in self.linked and blocks[box.start].box.tag in HEADINGS

        for siblings in self._look_alikes():
            entries = list(filter(is_entry, siblings))
            tag, names = siblings[0].tag, siblings[0].names
            is_item = tag == "li" or any(map(opens_with_linked_heading, entries))
            enough = 1 if is_item else 2 if names else 3
            if tag != "p" and len(entries) >= max(enough, len(siblings) / 2):
                yield from siblings if tag == "li" else entries

    def _look_alikes(self) -> Iterator[list[Box]]:
        for parent in self._page.boxes:
            by_place: dict[str, list[Box]] = defaultdict(list)
            for child in parent.children:
                if child.end > child.start:
                    by_place[child.place].append(child)
            yield from by_place.values()


def box_totals(amounts: Iterable[int]) -> Callable[[Box], int]:
    """From an amount for each block, the sum within any box."""
    before = list(accumulate(amounts, initial=0))
    return lambda box: before[box.end] - before[box.start]


def is_heading(block: Block) -> bool:
    return block.box.tag in HEADINGS or bool(TITLE_NAMES.search(block.box.names))


def names_the_site(block: Block) -> bool:
    """Whether it stands where a site shows its own name, which `<title>` quotes too."""
    return bool(SITE_NAME_PLACES.search(block.box.place))


def _is_control(block: Block) -> bool:
    return len(block.text) < MAX_CONTROL_LENGTH and bool(CONTROLS.match(block.text))


def _within(boxes: Iterable[Box]) -> set[int]:
    return {at for box in boxes for at in range(box.start, box.end)}


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()
