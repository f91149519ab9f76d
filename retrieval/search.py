"""Search the live index, always with the model that made it."""

from collections.abc import Iterator, Sequence

from corpus import progress
from corpus.dictionary import kept_dictionary
from corpus.digests import sha256
from corpus.errors import InputError, ModelUnavailableError, WorkspaceError
from corpus.indexes import live_of, read_contents, read_hidden
from corpus.machine import cores
from corpus.media import decode
from corpus.settings import Settings
from corpus.shards import join_lines
from corpus.takedowns import pending_marks
from corpus.workspace import Workspace
from modeling.encoder import load_encoder
from modeling.model_unit import backbone_of, read_model
from modeling.ocr import load_reader
from modeling.queries import image_features, text_features
from modeling.weights import find_ocr_weights
from retrieval.ranking import Hit, rank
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
            self._model = read_model(model)
            self._dictionary = kept_dictionary(workspace.dictionaries, contents.dictionary)
            self._segments = [
                Segment(workspace.segments[name], hidden)
                for name, hidden in read_hidden(index).items()
            ]
            marks = pending_marks(workspace, snapshot)
        held = snapshot.screening.held  # the index may be older than a hold
        for segment in self._segments:
            segment.hide(marks, held)
        backbone = backbone_of(model, settings.backbone)
        self._encoder = load_encoder(backbone, settings.backbone.engine, cores())

    def by_texts(self, queries: Sequence[str], request: Request) -> Iterator[list[Hit]]:
        if not all(query.strip() for query in queries):
            raise InputError("the query is empty")
        self._check_filters(request)
        for start in range(0, len(queries), QUERIES_AT_ONCE):
            some = queries[start : start + QUERIES_AT_ONCE]
            features = text_features(self._encoder, some, self._dictionary)
            projected = self._model.project(features)
            for row in range(len(projected)):
                yield rank(self._model, self._segments, projected[row : row + 1], request)

    def by_image(self, data: bytes, request: Request) -> list[Hit]:
        self._check_filters(request)
        features = image_features(
            self._encoder, data, self._writing(data), self._settings.shards, self._dictionary
        )
        return rank(self._model, self._segments, self._model.project(features), request)

    def _check_filters(self, request: Request) -> None:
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
