"""The Python API: the commands' own code, behind one class."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, TypeVar, Unpack

from corpus import workspace
from corpus.errors import InputError, UnreadableError
from corpus.progress import watched_by
from corpus.records import Post, storable
from flows.outcome import Outcome
from flows.setup import Setup
from tuwen.step_process import run_command, watcher

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL import Image

    from retrieval.hits import Hit
    from retrieval.request import Request
    from retrieval.search import Searcher
    from tuwen.status import Status

    Place = str | os.PathLike[str]
    Picture = Place | bytes | Image.Image
    Vectors = NDArray[np.float32]

EMBEDDED_AT_ONCE = 32

Item = TypeVar("Item")


class SearchOptions(TypedDict, total=False):
    """As the options of `tuwen search`."""

    find: str
    k: int
    min_score: float | None
    site: str | None
    author: str | None
    since: date | str | None
    until: date | str | None
    sort: str


class CrawlOptions(TypedDict, total=False):
    full: bool
    budget: str | None
    confirm_removals: bool


class ImportOptions(TypedDict, total=False):
    encoding: str | None
    column: list[str] | None
    """Each as `text=NAME`."""


class RunOptions(CrawlOptions, ImportOptions, total=False):
    retry_crashed: bool


class Workspace:
    """A folder or an s3:// URL. It need not exist until `run`, `crawl` or `import_` makes it."""

    def __init__(
        self,
        location: Place = "workspace",
        *,
        config: Place | None = None,
        settings: Mapping[str, Place | float | None] | None = None,
        progress: bool = True,
    ) -> None:
        """`settings` override the file and the environment, as in `{"ocr.enabled": False}`."""
        self._workspace = workspace.Workspace(os.fspath(location))
        given = (settings or {}).items()
        self._setup = Setup(
            workspace=self._workspace.location,
            config=Path(config) if config else None,
            overrides=[f"{name}={value}" for name, value in given if value is not None],
        ).from_any_folder
        self._settings = self._setup.settings()
        self._shows_progress = progress
        self._opening = threading.Lock()
        self._opened: Searcher | None = None

    def __repr__(self) -> str:
        return f"tuwen.Workspace({self._workspace.location!r})"

    def run(self, *targets: Place, **options: Unpack[RunOptions]) -> Outcome:
        """Every step, doing only what is missing. Targets are URLs, paths or sources' names."""
        return self._take_in("run", targets, options, RunOptions.__optional_keys__)

    def crawl(self, *targets: str, **options: Unpack[CrawlOptions]) -> Outcome:
        return self._take_in("crawl", targets, options, CrawlOptions.__optional_keys__)

    def import_(self, *targets: Place, **options: Unpack[ImportOptions]) -> Outcome:
        return self._take_in("import_", targets, options, ImportOptions.__optional_keys__)

    def prepare(self) -> Outcome:
        return self._start("prepare")

    def train(self, *, promote: bool = False) -> Outcome:
        return self._start("train", promote=promote)

    def embed(self) -> Outcome:
        """The step. For vectors of your own inputs, see `embed_texts` and `embed_images`."""
        return self._start("embed")

    def index(self) -> Outcome:
        return self._start("index")

    def backfill(
        self,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        batches: Iterable[str] = (),
    ) -> Outcome:
        first, last = (day and str(day) for day in (since, until))
        chosen = list(_many(batches, "batches"))
        return self._start("backfill", since=first, until=last, batch=chosen)

    def status(self) -> Status:
        from tuwen.status import read_status

        return read_status(self._workspace, self._settings)

    def search(self, text: str, **options: Unpack[SearchOptions]) -> list[Hit]:
        return self.search_many([text], **options)[0]

    def search_many(
        self, texts: Iterable[str], **options: Unpack[SearchOptions]
    ) -> list[list[Hit]]:
        """Faster than one by one, since the texts are encoded together."""
        from tuwen.searches import search_texts

        queries, request = list(map(_text, _many(texts, "texts"))), _request(options)
        with self._searching() as searcher:
            return [result.hits for result in search_texts(searcher, queries, request)]

    def search_image(self, image: Picture, **options: Unpack[SearchOptions]) -> list[Hit]:
        """Finds posts, unless `find` says otherwise."""
        data, request = _image_bytes(image), _request({"find": "posts", **options})
        with self._searching() as searcher:
            return searcher.by_image(data, request)

    def search_image_b(self, image: Picture, **options: Unpack[SearchOptions]) -> list[Hit]:
        """By an image of the second modality, which the `transition` method trains."""
        data, request = _image_bytes(image), _request(options)
        with self._searching() as searcher:
            return searcher.by_image_b(data, request)

    def search_like(self, sha256: str, **options: Unpack[SearchOptions]) -> list[Hit]:
        """More like an image, a video or a sound of the index."""
        with self._searching() as searcher:
            return searcher.by_indexed(_text(sha256).lower(), _request(options))

    def post(self, id: str) -> Post | None:
        """The whole post of a hit, by `hit.post`, without any media that is held."""
        with self._searching() as searcher:
            return searcher.post(_text(id))

    def embed_texts(self, texts: Iterable[str]) -> Vectors:
        """A unit vector in each row, as the index has them."""
        return self._embedded(_filled(_many(texts, "texts")), lambda s: s.embed_texts)

    def embed_images(self, images: Iterable[Picture]) -> Vectors:
        """A unit vector in each row. Only a few of the images are in memory at a time."""
        return self._embedded(map(_image_bytes, _many(images, "images")), lambda s: s.embed_images)

    def _embedded(
        self, items: Iterator[Item], method: Callable[[Searcher], Callable[[list[Item]], Vectors]]
    ) -> Vectors:
        import numpy as np

        batches = iter(lambda: list(islice(items, EMBEDDED_AT_ONCE)), [])
        with self._searching() as searcher:
            return np.concatenate(list(map(method(searcher), chain([[]], batches))))

    @contextmanager
    def _searching(self) -> Iterator[Searcher]:
        """Opened again whenever there is a new index or a takedown."""
        from retrieval.search import Searcher

        with watched_by(watcher(self._shows_progress)):
            with self._opening:
                if self._opened is None or not self._opened.is_current():
                    self._opened = Searcher(self._workspace, self._settings)
            yield self._opened

    def _take_in(
        self,
        command: str,
        targets: Sequence[Place],
        options: Mapping[str, object],
        known: frozenset[str],
    ) -> Outcome:
        if unknown := options.keys() - known:
            raise InputError(f"{min(unknown)} is not one of {', '.join(sorted(known))}")
        if isinstance(options.get("column"), str):
            raise InputError("column: give a list, even of one")
        if not all(isinstance(item, str | os.PathLike) for item in targets):
            raise InputError("give each URL or path as an argument of its own")
        return self._start(command, targets=[os.fspath(item) for item in targets], **options)

    def _start(self, command: str, **options: object) -> Outcome:
        return run_command(command, self._setup, options, self._shows_progress)


def _many(items: Iterable[Item], name: str) -> Iterable[Item]:
    """A string would be taken for its characters."""
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise InputError(f"{name}: give a list, even of one")
    return items


def _text(given: object) -> str:
    """A table's column gives None or NaN for an empty cell."""
    if not isinstance(given, str):
        raise InputError(f"expected a string, and got {given!r:.80}")
    return storable(given)


def _filled(texts: Iterable[str]) -> Iterator[str]:
    for place, text in enumerate(map(_text, texts)):
        if not text.strip():
            raise InputError(f"texts[{place}] is empty, and so has no vector")
        yield text


def _request(options: Mapping[str, object]) -> Request:
    from tuwen.searches import read_request

    return read_request(options)


def _image_bytes(image: Picture) -> bytes:
    from PIL import Image, ImageOps

    from corpus.colours import to_rgb
    from corpus.media import measure, read_file

    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, Image.Image):
        upright = to_rgb(ImageOps.exif_transpose(image))
        upright.save(sink := io.BytesIO(), "PNG", compress_level=1)
        return sink.getvalue()
    if not isinstance(image, str | os.PathLike):
        raise InputError(f"an image is a path, bytes or a PIL image, not {type(image).__name__}")
    try:
        measure(data := read_file(Path(image).expanduser()))
    except UnreadableError as error:
        raise UnreadableError(f"{image}: {error}") from None
    return data
