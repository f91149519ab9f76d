"""Tell a post from a list page, and find its title, text and own images."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import accumulate

from crawler import byline
from crawler.page import Block, Box, Page
from crawler.template import Template

HEADINGS = ("h1", "h2", "h3", "h4")
TITLE_NAMES = re.compile(r"title|(?<![a-z])(tit|bt|subject)(?![a-z])")
TITLE_META = ("og:title", "articletitle")
ASIDE_TAGS = ("nav", "aside", "footer", "header")
ASIDE_NAMES = re.compile(
    r"(?<![a-z])(nav|navbar|menu|header|foot|footer|sidebar|breadcrumbs?|crumbs?|comments?|share|"
    r"related|banner|logo|copyright|pagination|pager|paging|tags)(?![a-z])"
)
CHROME = re.compile(
    r"[«<【\[]?\s*[上下前后]一[篇条页]\s*([:：】\]]|$)|(您的|当前|现在)位置|分享到?\s*[:：]|"
    r"[【\[]\s*(关闭|打印)|(浏览|阅读|点击|访问)(次数|量|数)?\s*[:：(（]?\s*\d*\s*[次)）]?$"
)
DECORATION_NAMES = re.compile(r"logo|icon|banner|avatar|qrcode|[/_-]ewm", re.IGNORECASE)

IMAGE_WEIGHT = 50  # in characters of prose
MIN_UNDATED_WEIGHT = 40
MAIN_SHARE = 0.8
MAX_ENTRY_LENGTH = 600
BYLINE_BLOCKS = 8


@dataclass(frozen=True)
class Article:
    title: str
    text: str
    author: str | None
    published: date | None
    images: tuple[str, ...]


def extract(page: Page, template: Template) -> Article | None:
    """None for a list page, or a page with nothing of its own."""
    return _Reading(page, template).article()


def is_picture(width: int, height: int) -> bool:
    """False for the shapes of icons, rules and banners."""
    is_strip = height < 160 and width > 6 * height
    return min(width, height) >= 64 and max(width, height) >= 100 and not is_strip


class _Reading:
    """Blocks are referred to by their position on the page."""

    def __init__(self, page: Page, template: Template) -> None:
        self.page = page
        self.blocks = page.blocks
        self.furniture = {
            at
            for at, block in enumerate(page.blocks)
            if template.is_furniture(block) or (len(block.text) < 100 and CHROME.match(block.text))
        }
        self.linked = {at for at, block in enumerate(page.blocks) if block.link_share > 0.5}
        self.title_at = self._title_as_declared(template)
        self.aside = self._within(self._aside_boxes())
        self.listed = self._within(self._entry_boxes())
        self.own = set(range(len(page.blocks))) - self.furniture - self.aside
        self.own -= self.linked | self.listed

    def article(self) -> Article | None:
        if self.title_at is None:
            self.title_at = self._title_by_layout()
        byline_at = self._byline()
        lines = [self.blocks[at].text for at in byline_at]
        body = [self.blocks[at] for at in self._body(without=set(byline_at))]
        weight = sum(_weight(block) for block in body if block.link_share <= 0.5)
        listing = (self.linked | self.listed) - self.furniture - self.aside
        listed_weight = sum(_weight(self.blocks[at]) for at in listing)
        is_dated = byline.find_published(lines, {}) is not None
        if not is_dated and (weight < MIN_UNDATED_WEIGHT or weight <= listed_weight):
            return None
        return Article(
            title=self.page.title if self.title_at is None else self.blocks[self.title_at].text,
            text="\n".join(block.text for block in body if block.text),
            author=byline.find_author(lines, self.page.meta),
            published=byline.find_published(lines, self.page.meta),
            images=tuple(dict.fromkeys(block.image for block in body if block.image)),
        )

    def _title_as_declared(self, template: Template) -> int | None:
        """The line that the page's `<title>` quotes."""
        declared = [self.page.meta.get(name, "") for name in TITLE_META]
        declared += [] if self.page.title in template.shared_titles else [self.page.title]
        haystack = "\n".join(map(_letters, declared))
        quoted = [
            at
            for at, block in enumerate(self.blocks)
            if at not in self.furniture
            and at not in self.linked
            and len(letters := _letters(block.text)) >= 2
            and letters in haystack
        ]

        def rank(at: int) -> tuple[bool, int, bool]:
            block = self.blocks[at]
            return not _is_in_site_header(block), len(_letters(block.text)), _is_heading(block)

        return max(quoted, key=rank, default=None)

    def _title_by_layout(self) -> int | None:
        """The heading above the byline, or else the last one above the first paragraph."""
        heading = None
        for at, block in enumerate(self.blocks):
            if at in self.furniture or at in self.linked or at in self.listed or not block.text:
                continue
            if byline.is_labelled(block.text) or byline.is_dateline(block.text):
                if heading is not None:
                    break
            elif _is_heading(block) and not _is_in_site_header(block):
                heading = at
            elif at in self.own and len(block.text) >= MIN_UNDATED_WEIGHT:
                break
        return heading

    def _byline(self) -> list[int]:
        if self.title_at is None:
            return []
        found: list[int] = []
        for at in range(
            self.title_at + 1, min(self.title_at + 1 + BYLINE_BLOCKS, len(self.blocks))
        ):
            text = self.blocks[at].text
            if at in self.listed or at in self.linked:
                continue
            is_dated = byline.find_published((self.blocks[seen].text for seen in found), {})
            # After the byline's own date, another is the date of the event that the post announces.
            if byline.is_labelled(text) or (not is_dated and byline.is_dateline(text)):
                found.append(at)
            elif at in self.own and (len(text) > MIN_UNDATED_WEIGHT or found):
                break
        above = self.title_at - 1
        if not found and above in self.own and byline.is_dateline(self.blocks[above].text):
            found.append(above)
        return found

    def _body(self, without: set[int]) -> list[int]:
        first = 0 if self.title_at is None else self.title_at + 1
        own = {at for at in self.own - without if at >= first}
        if not own:
            return []
        main = outer = self._main_box(own)
        while outer.parent and self.title_at is not None and not outer.holds(self.title_at):
            outer = outer.parent
        # Amid the prose even links and stock phrases belong to the post; around it they do not.
        core = [at for at in sorted(own) if main.holds(at)]
        paragraphs = {self.blocks[at].box.parent for at in core if self.blocks[at].box.tag == "p"}
        closing_links = {
            at
            for at in self.linked - self.furniture - self.listed
            if at > core[-1] and self.blocks[at].text and self.blocks[at].box.parent in paragraphs
        }
        amid = {*range(core[0], core[-1]), *closing_links} - self.aside - without
        amid -= {
            at
            for at in self.furniture
            if self.blocks[at].image or CHROME.match(self.blocks[at].text)
        }
        around = {at for at in own if outer.holds(at) and not _is_decoration(self.blocks[at])}
        return sorted({*core, *amid, *around, *self._lead_images(outer)})

    def _main_box(self, own: set[int]) -> Box:
        """The smallest box that holds most of the page's own weight."""
        weights = (_weight(block) * (at in own) for at, block in enumerate(self.blocks))
        before = list(accumulate(weights, initial=0))
        holders = (
            b for b in self.page.boxes if before[b.end] - before[b.start] >= MAIN_SHARE * before[-1]
        )
        return list(holders)[-1]

    def _lead_images(self, outer: Box) -> list[int]:
        """Pictures above the title, where the post's box starts with them."""
        above = range(outer.start, self.title_at or 0)
        if outer.tag in ("html", "body") or not self.own.issuperset(above):
            return []
        return [at for at in above if self.blocks[at].image and not _is_decoration(self.blocks[at])]

    def _aside_boxes(self) -> Iterator[Box]:
        """Menus, footers and the like, unless the name is on a wrapper around the post itself."""
        prose = (
            len(block.text) * (at not in self.furniture and at not in self.linked)
            for at, block in enumerate(self.blocks)
        )
        before = list(accumulate(prose, initial=0))
        for box in self.page.boxes:
            if box.tag in ASIDE_TAGS or (box.tag != "body" and ASIDE_NAMES.search(box.names)):
                holds_title = self.title_at is not None and box.holds(self.title_at)
                holds_bulk = before[box.end] - before[box.start] > max(200, before[-1] / 2)
                if not (holds_title or (holds_bulk and "comment" not in box.names)):
                    yield box

    def _entry_boxes(self) -> Iterator[Box]:
        """A list's entries: look-alike siblings, each a linked headline and little else."""
        headlines = (
            block.link_share > 0.25 and at not in self.furniture and len(block.text) >= 2
            for at, block in enumerate(self.blocks)
        )
        headlines_before = list(accumulate(headlines, initial=0))
        length_before = list(accumulate((len(block.text) for block in self.blocks), initial=0))

        def is_entry(box: Box) -> bool:
            return (
                headlines_before[box.end] > headlines_before[box.start]
                and length_before[box.end] - length_before[box.start] <= MAX_ENTRY_LENGTH
                and not (self.title_at is not None and box.holds(self.title_at))
            )

        for parent in self.page.boxes:
            alike: dict[str, list[Box]] = defaultdict(list)
            for child in parent.children:
                if child.end > child.start:
                    alike[child.place].append(child)
            for siblings in alike.values():
                entries = list(filter(is_entry, siblings))
                tag, names = siblings[0].tag, siblings[0].names
                is_item = tag == "li" or any(map(self._opens_with_linked_heading, entries))
                enough = 1 if is_item else 2 if names else 3
                if tag != "p" and len(entries) >= max(enough, len(siblings) / 2):
                    yield from siblings if tag == "li" else entries

    def _opens_with_linked_heading(self, box: Box) -> bool:
        return box.start in self.linked and self.blocks[box.start].box.tag in HEADINGS

    @staticmethod
    def _within(boxes: Iterator[Box]) -> set[int]:
        return {at for box in boxes for at in range(box.start, box.end)}


def _weight(block: Block) -> int:
    return IMAGE_WEIGHT if block.image else len(block.text)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()


def _is_heading(block: Block) -> bool:
    return block.box.tag in HEADINGS or bool(TITLE_NAMES.search(block.box.names))


def _is_in_site_header(block: Block) -> bool:
    """Where a site shows its own name, which `<title>` quotes too."""
    return bool(
        re.search(
            r"/nav\.|logo|brand|site-?(title|name)|/footer\.|/body\./header\.", block.box.place
        )
    )


def _is_decoration(block: Block) -> bool:
    return bool(
        block.image
        and not block.image.startswith("data:")
        and DECORATION_NAMES.search(block.image.rpartition("/")[2])
    )
