"""Search the live index, always with the model that made it."""

from collections.abc import Iterator, Sequence

from corpus import progress
from corpus.dictionary import kept_dictionary
from corpus.digests import sha256
from corpus.errors import InputError, ModelUnavailableError, WorkspaceError
from corpus.indexes import live_of, read_contents, read_hidden
from corpus.machine import cores
from corpus.media import decode
from corpus.records import CLIPS, Kind
from corpus.settings import Settings
from corpus.shards import join_lines
from corpus.takedowns import pending_marks
from corpus.workspace import Workspace
from modeling.encoder import Encoder, load_encoder
from modeling.items import Items
from modeling.model import Model
from modeling.model_unit import backbone_of, read_card, read_model, read_transition
from modeling.ocr import load_reader
from modeling.queries import image_features, side_vector, text_features
from modeling.transition import OWN_SPACES, Space
from modeling.weights import find_ocr_weights
from retrieval.ranking import Hit, Query, rank
from retrieval.request import Request
from retrieval.segment import Segment

QUERIES_AT_ONCE = 64


class Searcher:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._settings = settings
        with workspace.reading() as snapshot:
            live = live_of(snapshot)
            model, index = workspace.models[live.model], workspace.indexes[live.index]
            contents = read_contents(index)
            if contents.model != live.model:
                raise WorkspaceError(f"index {live.index} was not made with model {live.model}")
            if contents.has_gaps:
                progress.note("a damaged part of the index is missing; `tuwen run` remakes it")
            self._card = read_card(model)
            self._dictionary = kept_dictionary(workspace.dictionaries, contents.dictionary)
            self._segments = [
                Segment(workspace.segments[name], hidden)
                for name, hidden in read_hidden(index).items()
            ]
            self._models: dict[Kind, Model] = {"image": read_model(model)}
            for kind in CLIPS:
                if any(kind in segment.rows for segment in self._segments):
                    self._models[kind] = read_model(model, kind=kind)
            self._transition = read_transition(model) if self._card.can_find("image_b") else None
            marks = pending_marks(workspace, snapshot)
        held = snapshot.screening.held  # the index may be older than a hold
        for segment in self._segments:
            segment.hide(marks, held)
        self._backbone = backbone_of(model, settings.backbone)

    def _encoder(self) -> Encoder:
        """A network that was trained from scratch needs none."""
        return load_encoder(self._backbone, self._settings.backbone.engine, cores())

    def by_texts(self, queries: Sequence[str], request: Request) -> Iterator[list[Hit]]:
        if not all(query.strip() for query in queries):
            raise InputError("the query is empty")
        if request.kind == "image_b":
            raise InputError("image_b is found by --image or --image-b, and not by text")
        self._check_filters(request)
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            some = queries[start : start + QUERIES_AT_ONCE]
            features = text_features(self._encoder(), some, self._dictionary)
            yield from self._rank(features, list(self._models), request)

    def by_image(self, data: bytes, request: Request) -> list[Hit]:
        if request.kind == "audio":
            raise InputError("audio is found by text, and not by --image")
        if request.kind == "image_b":
            return self._by_transition(data, "image", request)
        self._check_filters(request)
        features = image_features(
            self._encoder(), data, self._writing(data), self._settings.shards, self._dictionary
        )
        return next(self._rank(features, [k for k in self._models if k != "audio"], request))

    def by_image_b(self, data: bytes, request: Request) -> list[Hit]:
        """Posts are found by their images."""
        if request.kind in CLIPS:
            raise InputError("--image-b finds images, image_b or posts")
        return self._by_transition(data, "image_b", request)

    def _by_transition(self, data: bytes, kind: Kind, request: Request) -> list[Hit]:
        if (model := self._transition) is None:
            outcome = self._card.transition
            cause = outcome.summary if outcome else 'its train.method is not "transition"'
            raise InputError(f"the live model is not trained on image_b ({cause})")
        self._check_filters(request)
        vector = side_vector(model, self._card, self._encoder, kind, data)
        to = request.kind or "image"
        query = Query(model, Items.clips(model.carry(vector, kind, to)))
        return rank(self._segments, {OWN_SPACES[to]: query}, request)

    def _rank(self, features: Items, kinds: list[Kind], request: Request) -> Iterator[list[Hit]]:
        projected = {kind: self._models[kind].project(features) for kind in kinds}
        for row in range(len(features)):
            queries: dict[Space, Query] = {
                k: Query(self._models[k], projected[k][row : row + 1]) for k in kinds
            }
            yield rank(self._segments, queries, request)

    def _check_filters(self, request: Request) -> None:
        if request.kind and not self._card.can_find(request.kind):
            outcome = self._card.clips.get(request.kind)
            cause = outcome.summary if outcome else "there was none when it was made"
            raise InputError(
                f"the live model is not trained on audio ({cause}). Import audio with texts and "
                "`tuwen run`, or search the posts' texts with --find posts"
            )
        if request.kind and not any(request.kind in segment.rows for segment in self._segments):
            progress.note(f"the index holds no {request.kind}")
        if not any(request.admits(segment.posts).any() for segment in self._segments):
            progress.note("no post passes the filters; `tuwen status` lists the sources")

    def _writing(self, data: bytes) -> str:
        checksum = sha256(data)
        known = (segment.writing_in(checksum) for segment in self._segments)
        if (writing := next((text for text in known if text is not None), None)) is not None:
            return writing
        image = decode(data)
        try:
            weights = find_ocr_weights(self._settings.ocr)
        except ModelUnavailableError as error:
            if self._settings.ocr.model_dir:
                raise
            progress.note(f"searching by the picture alone, without its writing: {error}")
            return ""
        return join_lines(load_reader(weights, cores()).read(image)) if weights else ""
