"""Search the live index, always with the model that made it."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from threading import Lock

import numpy as np

from corpus import progress
from corpus.dictionary import kept_dictionary
from corpus.digests import sha256
from corpus.errors import InputError, ModelUnavailableError, WorkspaceError
from corpus.indexes import live_of, read_contents, read_hidden
from corpus.machine import cores
from corpus.media import decode
from corpus.records import CLIPS, KINDS, Kind, Post
from corpus.settings import Settings
from corpus.shards import join_lines
from corpus.snapshots import Snapshot
from corpus.takedowns import pending_takedowns, read_marks
from corpus.workspace import Workspace
from modeling.encoder import Encoder, load_encoder
from modeling.engine import Floats
from modeling.items import Items
from modeling.model_unit import backbone_of
from modeling.ocr import load_reader
from modeling.queries import image_features, side_vector, text_features
from modeling.transition import OWN_SPACES, Space, Transition
from modeling.weights import OcrWeights, find_ocr_weights
from retrieval.gallery import Gallery
from retrieval.hits import Hit
from retrieval.index import count_searchable, open_segments
from retrieval.ranking import Queries, Query
from retrieval.reader import Reader
from retrieval.request import Filters, Request
from retrieval.segment import with_only

QUERIES_AT_ONCE = 64

_reading = Lock()  # a process has one OCR reader, which takes one image at a time


class Searcher:
    """One snapshot's index. Several threads may use it at once."""

    def __init__(
        self, workspace: Workspace, settings: Settings, being_read: Snapshot | None = None
    ) -> None:
        """By default the newest."""
        self._workspace, self._settings = workspace, settings
        with nullcontext(being_read) if being_read else workspace.reading() as snapshot:
            live = live_of(snapshot)
            model, index = workspace.models[live.model], workspace.indexes[live.index]
            contents = read_contents(index)
            if contents.model != live.model:
                raise WorkspaceError(f"index {live.index} was not made with model {live.model}")
            if contents.has_gaps:
                progress.note("a damaged part of the index is missing; `tuwen run` remakes it")
            self.dictionary = kept_dictionary(workspace.dictionaries, contents.dictionary)
            self.takedowns = pending_takedowns(workspace, snapshot)
            """Those that it hides."""
            marks = read_marks(workspace, self.takedowns)
            held = snapshot.screening.held  # the index may be older than a hold
            effort = contents.tuning.effort
            segments = open_segments(
                workspace, read_hidden(index), marks, held, contents.covers if effort else ()
            )
            self._index = Reader(segments, model, effort)
            self._backbone = backbone_of(model, settings.backbone)
        self.snapshot = snapshot
        self._loading = Lock()

    def is_current(self) -> bool:
        return (
            self._workspace.newest_number() == self.snapshot.number
            and pending_takedowns(self._workspace, self.snapshot) == self.takedowns
        )

    @cached_property
    def counts(self) -> dict[str, int]:
        return count_searchable(self._index.segments)

    @cached_property
    def sources(self) -> list[str]:
        shown = (one.posts["source"].filter(one.shown_posts) for one in self._index.segments)
        return sorted({name for names in shown for name in names.unique().to_pylist()})

    def shows(self, checksum: str) -> bool:
        return any(self._locate(kind, checksum) for kind in KINDS)

    def post(self, post_id: str) -> Post | None:
        """With only the media that it shows."""
        post = next(filter(None, (one.find_post(post_id) for one in self._index.segments)), None)
        return post and with_only(post, [item for item in post.media if self.shows(item.sha256)])

    def by_texts(self, queries: Sequence[str], request: Request) -> Iterator[list[Hit]]:
        if request.kind == "image_b":
            raise InputError("image_b is found by --image or --image-b, and not by text")
        self._check(request)
        for features in self._text_features(queries):
            yield from self._hits(self._project(features), request)

    def by_image(self, data: bytes, request: Request) -> list[Hit]:
        if request.kind == "audio":
            raise InputError("audio is found by text, and not by --image")
        if request.kind == "image_b":
            return self._by_side(self._side_vector(data, "image"), "image", request)
        self._check(request)
        return next(self._hits(self._project(self._image_features(data), "audio"), request))

    def by_image_b(self, data: bytes, request: Request) -> list[Hit]:
        """Posts are found by their images."""
        return self._by_side(self._side_vector(data, "image_b"), "image_b", request)

    def by_indexed(self, checksum: str, request: Request) -> list[Hit]:
        """More like some media of the index, from the vectors that it has there."""
        kind = next((kind for kind in KINDS if self._locate(kind, checksum)), None)
        if kind is None:
            raise InputError(f"the index has no media with the SHA-256 {checksum}")
        is_side = kind in OWN_SPACES and "image_b" in (kind, request.kind)
        place = self._locate(OWN_SPACES[kind] if is_side else kind, checksum)
        if not place or not (is_side or request.kind in (None, kind)):
            raise InputError(f"{request.find} cannot be found by this {kind}")
        items = place[0].items(np.array([place[1]]))
        if is_side:
            return self._by_side(items.vectors, kind, request)
        return next(self._hits({kind: Query(self._index.models[kind], items)}, request))

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        return self._embed(list(self._text_features(texts)))

    def embed_images(self, images: Sequence[bytes]) -> Floats:
        return self._embed([self._image_features(data, writing="") for data in images])

    def _embed(self, features: list[Items]) -> Floats:
        model = self._index.models["image"]
        nothing = np.zeros((0, len(model.centres.text)), np.float32)
        return np.concatenate([nothing, *(model.project(some).vectors for some in features)])

    def _by_side(self, vector: Floats, kind: Kind, request: Request) -> list[Hit]:
        if request.kind in CLIPS:
            raise InputError("--image-b finds images, image_b or posts")
        self._check(request)
        model, to = self._transition(), request.kind or "image"
        query = Query(model, Items.clips(model.carry(vector, kind, to)))
        return next(self._hits({OWN_SPACES[to]: query}, request))

    def _hits(self, queries: Queries, request: Request) -> Iterator[list[Hit]]:
        scopes = self._index.scopes(frozenset(queries), request.filters)
        if request.kind and not self._index.holds(request.kind):
            progress.note(f"the index holds no {request.kind}")
        elif request.filters != Filters(find=request.find) and not any(
            s.links.size for s in scopes
        ):
            progress.note("no post passes the filters; `tuwen status` lists the sources")
        return self._index.hits(queries, request)

    def _project(self, features: Items, without: Kind | None = None) -> Queries:
        models = self._index.models.items()
        return {s: Query(model, model.project(features)) for s, model in models if s != without}

    def _check(self, request: Request) -> None:
        card = self._index.card
        if request.kind == "audio" and not card.can_find("audio"):
            outcome = card.clips.get("audio")
            cause = outcome.summary if outcome else "there was none when it was made"
            raise InputError(
                f"the live model is not trained on audio ({cause}). Import audio with texts and "
                "`tuwen run`, or search the posts' texts with --find posts"
            )

    def _transition(self) -> Transition:
        if self._index.transition is None:
            outcome = self._index.card.transition
            cause = outcome.summary if outcome else 'its train.method is not "transition"'
            raise InputError(f"the live model is not trained on image_b ({cause})")
        return self._index.transition

    def _locate(self, space: Space, checksum: str) -> tuple[Gallery, int] | None:
        for segment in self._index.segments:
            if (row := segment.find_media(space, checksum)) is not None:
                return segment.galleries[space], row
        return None

    def _encoder(self) -> Encoder:
        """A network that was trained from scratch needs none."""
        with self._loading:
            return load_encoder(self._backbone, self._settings.backbone.engine, cores())

    def _text_features(self, texts: Sequence[str]) -> Iterator[Items]:
        if not all(text.strip() for text in texts):
            raise InputError("the query is empty")
        for start in range(0, len(texts), QUERIES_AT_ONCE):
            encoder, some = self._encoder(), texts[start : start + QUERIES_AT_ONCE]
            with encoder.in_use:
                features = text_features(encoder, some, self.dictionary)
            yield features

    def _image_features(self, data: bytes, writing: str | None = None) -> Items:
        writing = self._writing(data) if writing is None else writing
        encoder, shards = self._encoder(), self._index.card.recipe.shards
        with encoder.in_use:
            return image_features(encoder, data, writing, shards, self.dictionary)

    def _side_vector(self, data: bytes, kind: Kind) -> Floats:
        model, card = self._transition(), self._index.card
        with self._encoder().in_use if card.settings.extractor == "backbone" else nullcontext():
            return side_vector(model, card, self._encoder, kind, data)

    def _writing(self, data: bytes) -> str:
        place = self._locate("image", sha256(data))
        if place and (known := place[0].details(place[1]).ocr) is not None:
            return known
        image, weights = decode(data), self._ocr_weights
        if isinstance(weights, str):
            progress.note(f"searching by the picture alone, without its writing: {weights}")
            return ""
        with _reading:
            return join_lines(load_reader(weights, cores()).read(image)) if weights else ""

    @cached_property
    def _ocr_weights(self) -> OcrWeights | str | None:
        """Or why the hub's cannot be had, which is slow to find out."""
        try:
            return find_ocr_weights(self._settings.ocr)
        except ModelUnavailableError as error:
            if self._settings.ocr.model_dir:
                raise
            return str(error)
