"""Which of a page's blocks are its post's body."""

import re
from itertools import takewhile

from crawler.page import Block, Box, Page, box_totals
from crawler.roles import Roles

DECORATION_NAME = re.compile(r"(logo|icon|banner|avatar|qrcode|[/_-]ewm)[^/]*$", re.IGNORECASE)
IMAGE_WEIGHT = 50  # in characters of prose
MAIN_SHARE = 0.8
MAX_CLOSING_LINES = 5


def weight(block: Block) -> int:
    return IMAGE_WEIGHT if block.embed else len(block.text)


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
    around = {*filter(outer.holds, own), *_lead_images(blocks, roles, outer, title)}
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


def _lead_images(blocks: list[Block], roles: Roles, outer: Box, title: int | None) -> list[int]:
    """Pictures above the title, where the post's box starts with them."""
    above = range(outer.start, title or 0)
    if outer.tag in ("html", "body") or not roles.own.issuperset(above):
        return []
    return [at for at in above if blocks[at].embed]


def _is_decoration(block: Block) -> bool:
    address = block.embed
    return not address.startswith("data:") and bool(DECORATION_NAME.search(address))
