"""The posts of the site, read from posts.toml."""

import datetime
import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Writing:
    """A picture with writing: `texts` go into the slots of a layout, in order."""

    layout: str
    palette: str
    texts: list[str]


@dataclass(frozen=True)
class Post:
    slug: str
    section: str
    title: str
    author: str
    date: datetime.date
    body: str
    pictures: list[Writing | str]  # a string names a drawing

    @property
    def url(self) -> str:
        return f"posts/{self.slug}.html"

    @property
    def image_urls(self) -> list[str]:
        # A palette keeps writing sharp; JPEG suits the gradients in drawings.
        return [
            f"images/{self.slug}-{number}.{'png' if isinstance(picture, Writing) else 'jpg'}"
            for number, picture in enumerate(self.pictures, start=1)
        ]

    @property
    def thumbnail_url(self) -> str | None:
        return f"thumbnails/{self.slug}.jpg" if self.section == "news" and self.pictures else None


def read_posts() -> list[Post]:
    """All posts, newest first."""
    posts = []
    for slug, fields in tomllib.loads(
        Path(__file__).with_suffix(".toml").read_text("utf-8")
    ).items():
        writings = [Writing(**writing) for writing in fields.pop("writings", [])]
        drawings = fields.pop("drawings", [])
        posts.append(Post(slug=slug, pictures=writings + drawings, **fields))
    return sorted(posts, key=lambda post: post.date, reverse=True)
