"""What each block of a page is there for. Blocks are referred to by their position."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from crawler.byline import COUNTER
from crawler.layout import find_body
from crawler.page import Block, Box, Page, box_totals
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
COUNTERS = re.compile(
    r"(本文|共|已|被)*(浏览|阅读|点击|访问)(次数|量|数|了)?\s*[:：(（]?\s*\d*\s*[次)）]?$|"
    rf"(已有)?\s*{COUNTER}$"
)
CONTROLS = re.compile(
    r"[«<【\[]?\s*[上下前后]一[篇条页]\s*([:：】\]]|(?<=\s)|没有|无$|$)|"
    r"(您|你)?(的|当前|现在|所在)的?位置|(网站)?[首主]页\s*[>›»→]|分享到?\s*[:：]|"
    rf"[【\[]\s*(关闭|打印)|(发表|添加)评论|评论\s*[(（]\s*\d|{COUNTERS.pattern}"
)
MAX_CONTROL_LENGTH = 100
MAX_ENTRY_LENGTH = 600
MAX_TITLE_LENGTH = 400
MIN_BULK_LENGTH = 200
NEAR = 40  # blocks


class Roles:
    def __init__(self, page: Page, template: Template) -> None:
        self._page = page
        self.layouts = template.layouts
        self.controls = self._where(
            lambda block: _is_control(block) or block.text.endswith(page.url)
        )
        """Paging, counters, breadcrumbs, the permalink and the like."""
        self.furniture = self._where(template.is_furniture) | self.controls
        self.linked = self._where(lambda block: block.link_share > 0.5)
        self.title = self._placed_title()
        self.is_title_placed = self.title is not None
        if self.title is None:
            self.title = self._declared_title(template)
        self.section_names = self._section_names(template)
        self.aside = _within(self._aside_boxes())
        self.listed = _within(self._entry_boxes())
        others = self.furniture | self.linked | self.aside | self.listed
        self.own = set(range(len(page.blocks))) - others
        """What the page itself has to say."""

    def _where(self, test: Callable[[Block], bool]) -> set[int]:
        return {at for at, block in enumerate(self._page.blocks) if test(block)}

    def _placed_title(self) -> int | None:
        """The one line that stands where the site's posts have their titles."""
        for layout in self.layouts:
            blocks = enumerate(self._page.blocks)
            placed = {at for at, block in blocks if block.text and block.box.place == layout.title}
            placed = (placed - self.linked - self.furniture) or (placed - self.linked)
            if len(placed) == 1 and find_body(self._page, min(placed), [layout]) is not None:
                return min(placed)
        return None

    def _declared_title(self, template: Template) -> int | None:
        """The line that the page's `<title>` quotes."""
        page = self._page
        declared = [page.meta.get(name, "") for name in TITLE_META]
        declared += [page.selected.title or ""]
        declared += [] if template.is_shared(page.title) else [page.title]
        haystack = "\n".join(_letters(title[:MAX_TITLE_LENGTH]) for title in declared)
        quoted = self._where(
            lambda b: (
                len(b.text) <= MAX_TITLE_LENGTH
                and len(letters := _letters(b.text)) >= 2
                and letters in haystack
            )
        )

        def rank(at: int) -> tuple[bool, int, bool]:
            block = page.blocks[at]
            return not names_the_site(block), len(_letters(block.text)), is_heading(block)

        return max(sorted(quoted - self.furniture - self.linked), key=rank, default=None)

    def _section_names(self, template: Template) -> set[int]:
        """Headings that a shared `<title>` quotes, if another heading follows."""
        if self.title is not None or not template.is_shared(self._page.title):
            return set()
        headings = self._where(is_heading) - self.furniture - self.linked
        title = self._page.title[:MAX_TITLE_LENGTH]
        others = {at for at in headings if self._page.blocks[at].text not in title}
        return {at for at in headings - others if not others.isdisjoint(range(at, at + NEAR))}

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

        def is_short_entry(box: Box) -> bool:
            return length_of(box) <= MAX_ENTRY_LENGTH and headlines_in(box) > 0

        def opens_with_linked_heading(box: Box) -> bool:
            return box.start in self.linked and blocks[box.start].box.tag in HEADINGS

        def is_whole_post(box: Box) -> bool:
            opening = range(box.start, min(box.end, box.start + 3))
            return any(at in self.linked and is_heading(blocks[at]) for at in opening)

        for siblings in self._look_alikes():
            tag, names = siblings[0].tag, siblings[0].names
            others = [box for box in siblings if not box.holds(self.title)]
            entries = list(filter(is_short_entry, others))
            is_item = tag == "li" or any(map(opens_with_linked_heading, entries))
            enough = 1 if is_item else 2 if names else 3
            if tag != "p" and len(entries) >= max(enough, len(siblings) / 2):
                yield from siblings if tag == "li" else entries
            posts = list(filter(is_whole_post, others)) if tag in ("article", "div") else []
            yield from posts if len(posts) >= 3 or tag == "article" else ()

    def _look_alikes(self) -> Iterator[list[Box]]:
        for parent in self._page.boxes:
            by_place: dict[str, list[Box]] = defaultdict(list)
            for child in parent.children:
                if child.end > child.start:
                    by_place[child.place].append(child)
            yield from by_place.values()


def is_heading(block: Block) -> bool:
    return block.box.tag in HEADINGS or bool(TITLE_NAMES.search(block.box.names))


def names_the_site(block: Block) -> bool:
    """Whether it stands where a site shows its own name, which `<title>` quotes too."""
    return bool(SITE_NAME_PLACES.search(block.box.place))


def _is_control(block: Block) -> bool:
    return len(block.text) < MAX_CONTROL_LENGTH and bool(CONTROLS.match(block.text))


def _within(boxes: Iterable[Box]) -> set[int]:
    positions: set[int] = set()
    reached = 0
    for start, end in sorted((box.start, box.end) for box in boxes):
        positions.update(range(max(start, reached), end))
        reached = max(reached, end)
    return positions


@lru_cache(maxsize=1 << 12)
def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()
