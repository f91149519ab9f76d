"""Tell a post from a list page, and find its title, byline, text and own images."""

import re
from dataclasses import dataclass
from datetime import date

from crawler import byline
from crawler.page import Block, Box, Page
from crawler.roles import Roles, box_totals, is_heading, names_the_site

VERSION = 1
DECORATION_NAME = re.compile(r"(logo|icon|banner|avatar|qrcode|[/_-]ewm)[^/]*$", re.IGNORECASE)
IMAGE_WEIGHT = 50  # in characters of prose
PARAGRAPH_LENGTH = 40
MAIN_SHARE = 0.8
BYLINE_BLOCKS = 8


@dataclass(frozen=True)
class Article:
    title: str
    text: str
    author: str | None
    published: date | None
    images: tuple[str, ...]


def count_own_links(roles: Roles) -> int:
    """Links other than the site's menus: a list's entries, mostly."""
    return len(roles.linked - roles.furniture - roles.aside)


def extract(page: Page, roles: Roles) -> Article | None:
    """None for a list page, or a page with nothing of its own."""
    blocks = page.blocks
    title = _title_by_layout(blocks, roles) if roles.title is None else roles.title
    byline_at = [] if title is None else _byline(blocks, roles, title)
    lines = [blocks[at].text for at in byline_at]
    body = _body(page, roles, title, without=set(byline_at))
    if not byline.find_published(lines, {}):
        listing = (roles.linked | roles.listed) - roles.furniture - roles.aside
        weight = sum(_weight(blocks[at]) for at in body if at not in roles.linked)
        if weight < PARAGRAPH_LENGTH or weight <= sum(_weight(blocks[at]) for at in listing):
            return None
    return Article(
        title=page.title if title is None else blocks[title].text,
        text="\n".join(blocks[at].text for at in body if blocks[at].text),
        author=byline.find_author(lines, page.meta),
        published=byline.find_published(lines, page.meta),
        images=tuple(dict.fromkeys(image for at in body if (image := blocks[at].image))),
    )


def is_picture(width: int, height: int) -> bool:
    """False for the shapes of icons, rules and banners."""
    is_strip = height < 160 and width > 6 * height
    return min(width, height) >= 64 and max(width, height) >= 100 and not is_strip


def _title_by_layout(blocks: list[Block], roles: Roles) -> int | None:
    """The heading or plain line above the byline, or else the last heading above the prose."""
    heading, passed_over = None, roles.furniture | roles.listed
    for at, block in enumerate(blocks):
        if at in passed_over or not block.text or _is_mere_link(blocks, roles, at):
            continue
        if byline.is_labelled(block.text) or byline.is_dateline(block.text):
            is_near = heading is not None and at - heading <= 2  # a subtitle may stand between
            is_byline = (
                byline.is_labelled(block.text) and at - 1 in roles.own and blocks[at - 1].text
            )
            if is_byline and not is_near:
                return at - 1
            if heading is not None:
                break
        elif is_heading(block) and not names_the_site(block):
            heading = at
        elif at in roles.own and len(block.text) >= PARAGRAPH_LENGTH and "。" in block.text:
            break
    return heading


def _byline(blocks: list[Block], roles: Roles, title: int) -> list[int]:
    found: list[int] = []
    for at, block in enumerate(blocks[title + 1 : title + 1 + BYLINE_BLOCKS], title + 1):
        if at in roles.listed or _is_mere_link(blocks, roles, at):
            continue
        # After the byline's own date, another is the date of the event that the post announces.
        is_dated = byline.find_published((blocks[seen].text for seen in found), {})
        if byline.is_labelled(block.text) or (not is_dated and byline.is_dateline(block.text)):
            found.append(at)
        elif at in roles.own and (len(block.text) > PARAGRAPH_LENGTH or found):
            break
    if not found and title - 1 in roles.own and byline.is_dateline(blocks[title - 1].text):
        found.append(title - 1)
    return found


def _is_mere_link(blocks: list[Block], roles: Roles, at: int) -> bool:
    """Blogs link a byline's date and author, and it is a byline still."""
    return at in roles.linked and not byline.is_labelled(blocks[at].text)


def _body(page: Page, roles: Roles, title: int | None, without: set[int]) -> list[int]:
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
    amid -= (
        roles.aside | roles.controls | without | {at for at in roles.furniture if blocks[at].image}
    )
    around = {*filter(outer.holds, own), *_lead_images(blocks, roles, outer, title)}
    return sorted({*core, *amid, *(at for at in around if not _is_decoration(blocks[at]))})


def _main_box(page: Page, own: set[int]) -> Box:
    """The smallest box that holds most of the page's own weight."""
    weight_of = box_totals(_weight(block) * (at in own) for at, block in enumerate(page.blocks))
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
    return [at for at in above if blocks[at].image]


def _weight(block: Block) -> int:
    return IMAGE_WEIGHT if block.image else len(block.text)


def _is_decoration(block: Block) -> bool:
    address = block.image or ""
    return not address.startswith("data:") and bool(DECORATION_NAME.search(address))
