"""A segment: the searchable form of some versions of posts. An index is a list of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus.keys import KEY, Keys, to_keys
from corpus.mapping import as_array, map_arrow
from corpus.marks import Marks
from corpus.posts import from_table
from corpus.records import Media, Post
from corpus.units import Unit
from modeling.engine import Ints
from modeling.transition import OTHER_SPACES, Space
from retrieval.gallery import Gallery, find_sorted

SEGMENT_POSTS = "posts.arrow"
LINKS = "links.arrow"
STAMPS, MEDIA_KEYS = "stamps.keys", "media.keys"
"""Row for row with the posts and the media, so that upkeep reads no text and no vector."""
ABSENT = -1
SPACES: tuple[Space, ...] = ("image", *OTHER_SPACES)
SEGMENT_ROWS = 460_000
POST_ROWS = 3
"""What a post's text and terms weigh beside an image."""


@dataclass(frozen=True)
class _ShownPost(Post):
    stored_id: str = ""

    @property
    def id(self) -> str:
        return self.stored_id


def with_only(post: Post, media: Sequence[Media]) -> Post:
    """It keeps its id, which without a URL comes from all of its media."""
    if len(media) == len(post.media):
        return post
    own = {field.name: getattr(post, field.name) for field in fields(Post)}
    own["media"] = tuple(media)
    return _ShownPost(**own, stored_id=post.id)


def is_small(rows: int) -> bool:
    return rows < SEGMENT_ROWS / 2


def media_rows(segment: Unit) -> dict[Space, range]:
    """Those that its links have for the media of each gallery."""
    rows: dict[Space, range] = {}
    for space in filter(segment.manifest.counts.__contains__, SPACES):
        start = sum(map(len, rows.values()))
        rows[space] = range(start, start + segment.manifest.counts[space])
    return rows


def read_links(segment: Unit) -> Ints:
    return np.stack(list(map(as_array, map_arrow(segment, LINKS).columns)), dtype=int)


def read_keys(segment: Unit, file: str) -> Keys:
    return np.frombuffer(segment.read(file), KEY)


class Segment:
    def __init__(self, unit: Unit, hidden: Collection[str] = ()) -> None:
        """`hidden` are the stamps of posts that are not to be found."""
        self.posts = map_arrow(unit, SEGMENT_POSTS)
        """In the order of their ids."""
        self.texts = Gallery(unit, "text")
        self.galleries = {s: Gallery(unit, s) for s in SPACES if s in unit.manifest.counts}
        self.rows = media_rows(unit)
        self.links = read_links(unit)
        """Three rows: each link's post, text and media. They are in the order of the posts."""
        self.held: Collection[str] = ()
        self._censored: dict[int, Post] = {}
        if hidden:
            self.links = self.links[:, ~_among(self.posts["stamp"], hidden)[self.links[0]]]

    @property
    def is_approximate(self) -> bool:
        return any(gallery.listed for gallery in (self.texts, *self.galleries.values()))

    def hide(self, marks: Marks, held: Collection[str]) -> None:
        """Before anything is asked of it."""
        self.held = held
        if marks:
            self._hide_forgotten(marks)
        if held:
            is_held = np.append(_among(self._checksums, held), False)
            self.links[2, is_held[self.links[2]]] = ABSENT
        if marks or held:
            self.links = self.links[:, (self.links[1:] != ABSENT).any(axis=0)]

    def censored(self, marks: Marks) -> dict[int, Post | None]:
        """By their rows, what is left of the posts that the marks touch."""
        if marks.phrases:
            tables = (gallery.table.select(["key", "ocr"]) for gallery in self.galleries.values())
            rows = (row for table in tables for row in table.to_pylist())
            shown = frozenset(row["key"] for row in rows if marks.has_phrase_of(row["ocr"]))
            marks |= Marks(images=shown)
        posts = enumerate(each_post(self.posts))
        return {row: left for row, post in posts if (left := marks.censor(post)) != post}

    def mentions(self, checksums: Collection[str]) -> bool:
        """Whether a post has any of these media, though it may be held."""
        return bool(
            _among(pc.struct_field(pc.list_flatten(self.posts["media"]), "sha256"), checksums).any()
        )

    def post(self, row: int) -> Post:
        return self._censored.get(row) or from_table(self.posts.slice(row, 1))[0]

    def find_post(self, post_id: str) -> Post | None:
        row = find_sorted(self.posts["id"], post_id, range(len(self.posts)))
        return self.post(row) if row is not None and self.shown_posts[row] else None

    def media(self, row: int) -> tuple[Gallery, int]:
        """From its number in `links`."""
        space = next(space for space, rows in self.rows.items() if row in rows)
        return self.galleries[space], row - self.rows[space].start

    def find_media(self, space: Space, checksum: str) -> int | None:
        """Its row in that gallery, if it is shown."""
        row = self.galleries[space].row_of(checksum) if space in self.galleries else None
        return row if row is not None and self._shown_media[self.rows[space][row]] else None

    @property
    def media_keys(self) -> Keys:
        return to_keys(self._checksums.to_pylist())

    @cached_property
    def shown_posts(self) -> np.ndarray:
        return marked(self.links[0], len(self.posts))

    @cached_property
    def _shown_media(self) -> np.ndarray:
        return marked(self.links[2], len(self._checksums))

    @cached_property
    def _checksums(self) -> pa.ChunkedArray:
        return pa.concat_tables(g.table.select(["key"]) for g in self.galleries.values())["key"]

    def _hide_forgotten(self, marks: Marks) -> None:
        touched = self.censored(marks)
        gone = [row for row, left in touched.items() if left is None]
        self.links = self.links[:, ~np.isin(self.links[0], gone)]
        self._censored = {
            row: with_only(self.post(row), left.media) for row, left in touched.items() if left
        }
        for link in np.flatnonzero(np.isin(self.links[0], list(self._censored))):
            post, _, media = self.links[:, link].tolist()
            allowed = {item.sha256 for item in self._censored[post].media}
            if media != ABSENT and self._checksums[media].as_py() not in allowed:
                self.links[2, link] = ABSENT


def each_post(posts: pa.Table) -> Iterator[Post]:
    """Only a few are objects at a time."""
    return (post for part in posts.to_batches(1024) for post in from_table(part))


def marked(rows: Ints, count: int) -> np.ndarray:
    """A mask in which ABSENT marks nothing."""
    mask = np.zeros(count + 1, bool)
    mask[rows] = True
    return mask[:-1]


def _among(column: pa.ChunkedArray, values: Collection[str]) -> np.ndarray:
    return as_array(pc.is_in(column, pa.array(list(values), pa.string())).cast(pa.uint8())) > 0
