"""The records that flow from step to step."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict

from corpus.digests import digest

Kind = Literal["image", "video", "audio", "image_b"]
CLIPS: tuple[Kind, ...] = ("video", "audio")
CAPTIONED: tuple[Kind, ...] = ("image", *CLIPS)
"""The media that are paired with texts. `image_b` is paired with images."""
OTHER_KINDS: tuple[Kind, ...] = (*CLIPS, "image_b")
KINDS: tuple[Kind, ...] = ("image", *OTHER_KINDS)
Split = Literal["train", "val", "test"]


class Document(BaseModel):
    """A record that is stored or printed as JSON."""

    model_config = ConfigDict(frozen=True)


def storable(text: str) -> str:
    """Spells out what UTF-8 cannot hold: half an emoji, or the bytes of a GBK file name."""
    return text.encode(errors="backslashreplace").decode()


Storable = Annotated[str, BeforeValidator(storable)]


class SetAside(Document):
    """A record that could not be read."""

    source: str
    reason: Storable
    post: str | None = None
    """The id of the post that it belongs to, if that was stored."""


@dataclass(frozen=True)
class Media:
    sha256: str
    url: str
    """Where the bytes came from: a URL, or the path of an imported file."""
    kind: Kind = "image"


class Text(NamedTuple):
    """What is matched against an image: one of a post's texts, under the post's title."""

    title: str
    body: str

    @property
    def key(self) -> str:
        return digest(self.title, self.body)


@dataclass(frozen=True)
class Post:
    source: str
    url: str | None = None
    aliases: tuple[str, ...] = ()
    title: str = ""
    texts: tuple[str, ...] = ()
    media: tuple[Media, ...] = ()
    author: str | None = None
    published: date | None = None
    label: str | None = None
    split: Split | None = None

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Post":
        """The inverse of `to_fields`, after a trip through a format that knows only lists."""
        media = tuple(Media(**item) for item in fields["media"])
        lists = {"aliases": tuple(fields["aliases"]), "texts": tuple(fields["texts"])}
        return cls(**{**fields, **lists, "media": media})

    def to_fields(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return fields | {"media": [vars(item) for item in self.media]}

    @property
    def id(self) -> str:
        return url_id(self.url) if self.url else self.fingerprint

    @cached_property
    def fingerprint(self) -> str:
        """Names the content, wherever it was found."""
        media = [(item.kind, item.sha256) for item in self.media]
        published = self.published and self.published.isoformat()
        return digest(self.title, self.texts, media, self.author, published, self.label, self.split)

    @property
    def stamp(self) -> str:
        """Names this version of the post: its content, and where it was found."""
        places = [item.url for item in self.media]
        return digest(self.fingerprint, self.source, self.url, self.aliases, places)

    @property
    def images(self) -> list[Media]:
        return self.media_of("image")

    def media_of(self, kind: Kind) -> list[Media]:
        return [item for item in self.media if item.kind == kind]

    @property
    def pairs(self) -> int:
        captioned = sum(item.kind in CAPTIONED for item in self.media)
        return len(self.titled_texts) * captioned + len(self.media_of("image_b"))

    @property
    def titled_texts(self) -> list[Text]:
        """A post that is only a title still has that to be found by."""
        bodies = self.texts or (("",) if self.title else ())
        return [Text(self.title, body) for body in bodies]

    @property
    def assigned_split(self) -> Split:
        return split_of(self.id, self.split)


def split_of(post_id: str, given: Split | None) -> Split:
    """The given split, or else 80/10/10 by id, so that a post never changes sides."""
    tenth = int(post_id, 16) % 10
    return given or ("test" if tenth == 0 else "val" if tenth == 1 else "train")


def url_id(url: str) -> str:
    """A site's move from http to https leaves its posts' ids alone."""
    return digest(url.removeprefix("http://").removeprefix("https://"))


class Line(NamedTuple):
    """A line of writing in an image; the box is left, top, right, bottom as shares of its size."""

    text: str
    box: tuple[float, float, float, float]
