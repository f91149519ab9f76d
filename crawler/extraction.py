"""Tell a post from a list page, and find its title, byline, text and own images."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from crawler import byline
from crawler.body import body_within, guess_body, is_one_of_sections, selected_body, weight
from crawler.layout import Example, find_body, learn_layouts
from crawler.likeness import is_calendar_sheet
from crawler.page import Block, Page, Picture
from crawler.profile import matches
from crawler.roles import HEADINGS, TITLE_META, Roles, is_heading, names_the_site
from crawler.template import Template, find_furniture

VERSION = 2
PARAGRAPH_LENGTH = 40
BYLINE_BLOCKS = 8
MAX_SUMMARY_LENGTH = 400
SITE_NAME = re.compile(r"\s[-–—|]\s.*|[|｜_].*")


@dataclass(frozen=True)
class Article:
    title: str
    text: str
    author: str | None
    published: date | None
    pictures: tuple[Picture, ...]
    pdfs: tuple[str, ...]
    title_at: int | None
    body: frozenset[int]
    """Positions of blocks."""
    box: range | None
    """Where a profile or the site's layout says that the body is."""


def learn_template(pages: Sequence[Page]) -> Template:
    pages = [page for page in pages if page.blocks]
    template = find_furniture(pages)
    examples = [
        Example(page, article.title_at, article.body)
        for page in pages
        if (article := extract(page, Roles(page, template))) and article.title_at is not None
    ]
    return template.model_copy(update={"layouts": tuple(learn_layouts(examples))})


def count_own_links(roles: Roles) -> int:
    """Links other than the site's menus: a list's entries, mostly."""
    return len(roles.linked - roles.furniture - roles.aside)


def extract(page: Page, roles: Roles) -> Article | None:
    """None for a list page, or a page with nothing of its own."""
    blocks, selected = page.blocks, page.selected
    if not blocks or (page.profile and matches(page.profile.lists, page.url)):
        return None
    title_at = _title_by_layout(blocks, roles) if roles.title is None else roles.title
    box, lines, body = _divide(page, roles, title_at)
    dated = selected.published or byline.find_published(lines, {})
    published = dated or byline.find_published([], page.meta)
    article = Article(
        title=selected.title or _title_text(page, title_at),
        text="\n".join(blocks[at].text for at in body if blocks[at].text),
        author=selected.author or byline.find_author(lines, page.meta),
        published=published,
        pictures=tuple(
            dict.fromkeys(blocks[at].picture for at in body if _is_wanted(page, blocks[at]))
        ),
        pdfs=tuple(dict.fromkeys(blocks[at].pdf for at in body if blocks[at].pdf)),
        title_at=title_at,
        body=frozenset(body),
        box=box,
    )
    if _is_post(page, roles, article, has_dated_byline=bool(dated)):
        return article
    # A CMS may leave its body all but empty, and put a teacher's details elsewhere on the page.
    unselected = replace(page, selected=selected._replace(body=None))
    return extract(unselected, roles) if selected.body else None


def _divide(
    page: Page, roles: Roles, title: int | None
) -> tuple[range | None, list[str], list[int]]:
    """The body's box if that is known, the byline's lines, and the body's blocks."""
    blocks, box = page.blocks, page.selected.body
    if box is None and title is not None:
        box = find_body(page, title, roles.layouts)
    byline_at = [] if title is None else _byline(page, roles, title, box or range(0))
    lines = [blocks[at].text for at in byline_at]
    if page.selected.body:
        body = selected_body(page, roles, page.selected.body)
    else:
        body = guess_body(page, roles, title, without=set(byline_at))
        box = box if box is not None and _fits(page, box, body) else None
        body = body if box is None else body_within(page, roles, box, body)
    if box is not None and title is not None:
        lines += _lines_around(page, roles, title, box)
    return box, lines, body


def _is_post(page: Page, roles: Roles, article: Article, has_dated_byline: bool) -> bool:
    blocks, box = page.blocks, article.box
    if box is not None and (has_dated_byline or page.selected.title):
        return True
    is_bare = not (article.pictures or article.pdfs)
    if is_bare and is_calendar_sheet(article.title, article.text.split("\n")):
        return False
    if box is None and _shows_another_post(page, roles, article.title_at, sorted(article.body)):
        return False
    listing = (roles.linked | roles.listed) - roles.furniture - roles.aside
    if has_dated_byline:
        return bool(article.body) or len(listing) <= 2  # two: the previous post and the next
    if box is not None and roles.is_title_placed:
        listing &= set(box)
    own = sum(weight(blocks[at]) for at in article.body - roles.linked)
    enough = 1 if roles.is_title_placed else PARAGRAPH_LENGTH / (2 if article.published else 1)
    return own >= enough and own > sum(weight(blocks[at]) for at in listing)


def _title_text(page: Page, at: int | None) -> str:
    if at is not None:
        return page.blocks[at].text
    declared = (page.meta.get(name) for name in TITLE_META)
    return next(filter(None, declared), SITE_NAME.sub("", page.title) or page.title)


def _fits(page: Page, box: range, guess: list[int]) -> bool:
    """Not if it is one section of several, or much more text stands outside than a summary has."""
    if is_one_of_sections(page, box):
        return False
    outside = sum(len(page.blocks[at].text) for at in guess if at not in box)
    return outside <= max(MAX_SUMMARY_LENGTH, sum(weight(page.blocks[at]) for at in box) / 3)


def _lines_around(page: Page, roles: Roles, title: int, body: range) -> list[str]:
    """Some themes put the byline above the title, or below the body."""
    above = range(title - 1, max(-1, title - 1 - BYLINE_BLOCKS), -1)
    below = range(body.stop, min(len(page.blocks), body.stop + BYLINE_BLOCKS))
    lines = (
        page.blocks[at].text
        for at in (*range(title + 1, body.start), *above, *below)
        if at not in roles.furniture and at not in body and (at < title or at not in roles.listed)
    )
    return [line for line in lines if byline.is_labelled(line) or byline.is_dateline(line)]


def _shows_another_post(page: Page, roles: Roles, title: int | None, body: list[int]) -> bool:
    """As a blog's archive does, in full, under a heading that links to it."""
    prose = (at for at in body if len(page.blocks[at].text) >= PARAGRAPH_LENGTH)
    if title is None or (first := next(prose, None)) is None:
        return False
    links = (
        at for at in range(title + 1, first) if at in roles.linked and at not in roles.furniture
    )
    return any(page.blocks[at].box.tag in ("h1", "h2") for at in links)


def _is_wanted(page: Page, block: Block) -> bool:
    return bool(block.picture) and not (page.profile and matches(page.profile.exclude, block.embed))


def is_picture(width: int, height: int) -> bool:
    """False for the shapes of icons, rules and banners."""
    is_strip = height < 160 and width > 6 * height
    return min(width, height) >= 64 and max(width, height) >= 100 and not is_strip


def _title_by_layout(blocks: list[Block], roles: Roles) -> int | None:
    """The heading or plain line above the byline, or else the last heading above the prose."""
    heading, passed_over = None, roles.furniture | roles.listed | roles.section_names
    for at, block in enumerate(blocks):
        if at in passed_over or not block.text or _is_mere_link(blocks, roles, at):
            continue
        if byline.is_labelled(block.text) or byline.is_dateline(block.text):
            is_near = heading is not None and at - heading <= 2  # a subtitle may stand between
            # Many lectures share one title, which is then taken for furniture.
            may_be_title = at - 1 in roles.own or (
                at > 0 and blocks[at - 1].box.tag in HEADINGS and at - 1 not in roles.linked
            )
            is_byline = byline.is_labelled(block.text) and may_be_title and blocks[at - 1].text
            if is_byline and not is_near:
                return at - 1
            if heading is not None:
                break
        elif is_heading(block) and not names_the_site(block):
            heading = at
        elif at in roles.own and len(block.text) >= PARAGRAPH_LENGTH and "。" in block.text:
            break
    return heading


def _byline(page: Page, roles: Roles, title: int, body: range) -> list[int]:
    blocks, declared = page.blocks, byline.find_published([], page.meta)
    found: list[int] = []
    for at, block in enumerate(blocks[title + 1 : title + 1 + BYLINE_BLOCKS], title + 1):
        if at in roles.listed or _is_mere_link(blocks, roles, at):
            continue
        # After the byline's own date, another is the date of the event that the post announces.
        is_dated = byline.find_published((blocks[seen].text for seen in found), {})
        is_event = is_dated or at in body or (declared and byline.is_event(block.text))
        if byline.is_labelled(block.text) or (not is_event and byline.is_dateline(block.text)):
            found.append(at)
        elif at in roles.own and (len(block.text) > PARAGRAPH_LENGTH or found):
            break
    if not found and title - 1 in roles.own and byline.is_dateline(blocks[title - 1].text):
        found.append(title - 1)
    return found


def _is_mere_link(blocks: list[Block], roles: Roles, at: int) -> bool:
    """Blogs link a byline's date and author, and it is a byline still."""
    return at in roles.linked and not byline.is_labelled(blocks[at].text)
