"""The site's text files: HTML pages, the stylesheet and robots.txt."""

from collections.abc import Iterator
from pathlib import Path

import jinja2

from .posts import Post

SECTIONS = {"news": "学院新闻", "events": "学术活动", "awards": "荣誉奖励", "notices": "通知公告"}
POSTS_PER_PAGE = 6
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def page_files(posts: list[Post]) -> Iterator[tuple[str, str]]:
    yield _render("robots.txt", "robots.txt")
    yield _render("static/site.css", "site.css")
    yield _render("admin/login.html", "admin.html")
    yield _render("index.html", "home.html", posts=posts)
    for section in SECTIONS:
        listed = [post for post in posts if post.section == section]
        pages = [listed[n : n + POSTS_PER_PAGE] for n in range(0, len(listed), POSTS_PER_PAGE)]
        names = ["index.html", *(f"page-{n}.html" for n in range(2, len(pages) + 1))]
        for name, page in zip(names, pages, strict=True):
            url = f"{section}/{name}"
            yield _render(url, "list.html", section=section, posts=page, name=name, names=names)
        for newer, post, older in zip([None, *listed], listed, [*listed[1:], None], strict=False):
            yield _render(post.url, "post.html", post=post, newer=newer, older=older)


def _render(url: str, template: str, **context: object) -> tuple[str, str]:
    root = "../" * url.count("/")
    return url, TEMPLATES.get_template(template).render(context, root=root, sections=SECTIONS)
