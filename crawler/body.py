"""Which of a page's blocks are its post's body."""

import re
from itertools import takewhile

from crawler.page import Block, Box, Page, box_totals
from crawler.roles import COUNTERS, HEADINGS, Roles

DECORATION_NAME = re.compile(r"(logo|icon|banner|avatar|qrcode|[/_-]ewm)[^/]*$", re.IGNORECASE)
IMAGE_WEIGHT = 50  # in characters of prose
MAIN_SHARE = 0.8
MAX_CLOSING_LINES = 5


def weight(block: Block) -> int:
    return IMAGE_WEIGHT if block.embed else len(block.text)


def selected_body(page: Page, roles: Roles, box: range) -> list[int]:
    """All that a profile's selector holds, but for what changes by the hour or is on every page."""
    counters = {at for at in roles.controls if COUNTERS.match(page.blocks[at].text)}
    return [at for at in box if at not in counters and not _is_stock_picture(page, roles, at)]


def is_one_of_sections(page: Page, stretch: range) -> bool:
    """As on a teacher's page: look-alike boxes, each under a heading."""

    def is_section(box: Box) -> bool:
        first = page.blocks[box.start] if box.end - box.start > 1 else None
        return (
            first is not None
            and first.box.tag in HEADINGS
            and not page.blocks[box.start + 1].link_share
        )

    boxes = (box for box in page.boxes if range(box.start, box.end) == stretch and is_section(box))
    return any(
        other is not box and other.place == box.place and is_section(other)
        for box in boxes
        for other in (box.parent.children if box.parent else ())
    )


def body_within(page: Page, roles: Roles, box: range, guess: list[int]) -> list[int]:
    """For the box in which the site keeps its bodies. Pictures may stand outside it."""
    blocks = page.blocks
    inside = [
        at
        for at in box
        if not (at in roles.controls or at in roles.aside or _is_stock_picture(page, roles, at))
    ]
    closing = list(takewhile(roles.furniture.__contains__, reversed(inside)))
    kept = set(inside).difference(closing if len(closing) <= MAX_CLOSING_LINES else ())
    return sorted(kept.union(at for at in guess if blocks[at].embed))


def guess_body(page: Page, roles: Roles, title: int | None, without: set[int]) -> list[int]:
    blocks = page.blocks
    own = {at for at in roles.own - without if title is None or at > title}
    if not own:
        return []
    main = outer = _main_box(page, own)
    while outer.parent and title is not None and not outer.holds(title):
        outer = outer.parent
    core = sorted(filter(main.holds, own))
    # Amid the prose even links and stock phrases belong to the post; around it they do not.
    amid = {*range(core[0], core[-1]), *_closing_links(blocks, roles, core)}
    amid -= roles.aside | roles.controls | without
    amid = {at for at in amid if not _is_stock_picture(page, roles, at)}
    around = {*filter(outer.holds, own), *_lead_images(blocks, roles, title)}
    return sorted({*core, *amid, *(at for at in around if not _is_decoration(blocks[at]))})


def _is_stock_picture(page: Page, roles: Roles, at: int) -> bool:
    return at in roles.furniture and not page.blocks[at].text


def _main_box(page: Page, own: set[int]) -> Box:
    """The smallest box that holds most of the page's own weight."""
    weight_of = box_totals(weight(block) * (at in own) for at, block in enumerate(page.blocks))
    most = MAIN_SHARE * weight_of(page.boxes[0])
    return next(box for box in reversed(page.boxes) if weight_of(box) >= most)


def _closing_links(blocks: list[Block], roles: Roles, core: list[int]) -> list[int]:
    """Links that follow the paragraphs as one of them."""
    parents = {blocks[at].box.parent for at in core if blocks[at].box.tag == "p"}
    links = roles.linked - roles.furniture - roles.listed
    return [
        at for at in links if at > core[-1] and blocks[at].text and blocks[at].box.parent in parents
    ]


def _lead_images(blocks: list[Block], roles: Roles, title: int | None) -> list[int]:
    """Pictures above or beside the title, where a box holds nothing else before it."""
    above: list[int] = []
    box = None if title is None else blocks[title].box
    while (
        box
        and box.tag not in ("html", "body")
        and roles.own.issuperset(range(box.start, title or 0))
    ):
        above, box = list(range(box.start, title or 0)), box.parent
    return [at for at in above if blocks[at].embed]


def _is_decoration(block: Block) -> bool:
    address = block.embed
    return not address.startswith("data:") and bool(DECORATION_NAME.search(address))
