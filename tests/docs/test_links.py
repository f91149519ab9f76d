import re
from itertools import pairwise
from urllib.parse import unquote

from tests.docs.pages import PAGES, ROOT


def anchors(page):
    """As GitHub makes them."""
    titles = (title for before, title in pairwise(PAGES[page]) if before.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.content.lower()).replace(" ", "-") for title in titles}


def links(page):
    """The file and the anchor of each relative one."""
    for part in (part for token in PAGES[page] for part in token.children or ()):
        address = part.attrs.get("href") or part.attrs.get("src")
        if address and "://" not in address:
            file, _, anchor = unquote(address).partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert PAGES.keys() - {file for file, _ in links(readme)} <= {readme}
