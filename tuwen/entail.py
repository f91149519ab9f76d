"""`entail`: whether an image bears out a text, for one pair or for a table of them."""

from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from corpus import media, progress
from corpus.digests import digest, seal, unseal
from corpus.errors import InputError, UnreadableError
from corpus.indexes import live_of
from corpus.machine import cache_folder, cores, scratch_folder
from corpus.posts import current_posts
from corpus.records import Document, Split, Storable, storable
from corpus.settings import Settings
from corpus.shards import join_lines
from corpus.snapshots import Snapshot
from corpus.workspace import Workspace
from modeling import entailment
from modeling.encoder import load_encoder
from modeling.entailment import LABELS, Calibration, Label, Thresholds
from modeling.model_unit import backbone_of, read_model
from modeling.ocr import load_reader
from modeling.pairs import Splits
from modeling.queries import image_features, text_features
from modeling.weights import find_ocr_weights
from tuwen.evaluate import encode_in, encode_prepared, live_dictionary

VERSION = 2


class Judgement(Document):
    image: Storable
    text: Storable
    similarity: float
    label: Label
    given: Label | None = None
    split: Split | None = None
    """Both as the table has them."""


class Accuracy(Document):
    per_cent: float
    pairs: int
    is_of_test_rows: bool
    confusion: dict[Label, dict[Label, int]]
    """By the given label, and then by the model's."""


class Entailments(Document):
    model: str
    thresholds: Thresholds
    pairs: list[Judgement]
    accuracy: Accuracy | None


class Judge:
    """The live model with its thresholds, for as long as the snapshot is being read."""

    def __init__(self, workspace: Workspace, snapshot: Snapshot, settings: Settings) -> None:
        self._unit = workspace.models[live_of(snapshot).model]
        self._model = read_model(self._unit)
        self._backbone = backbone_of(self._unit, settings.backbone)
        self._dictionary = live_dictionary(workspace, snapshot)
        # A pair is read as those were that the thresholds come from.
        assert snapshot.recipe
        ocr = settings.ocr.model_copy(update={"enabled": bool(snapshot.recipe.ocr)})
        self._settings = settings.model_copy(update={"ocr": ocr, "shards": snapshot.recipe.shards})
        calibration = self._cached_calibration(workspace, snapshot)
        self._prior, self._thresholds = calibration.prior, calibration.thresholds

    def pair(self, image: Path, text: str) -> Entailments:
        settings = self._settings
        try:
            picture = media.decode(data := media.read_file(image))
        except UnreadableError as error:
            raise InputError(f"--image {image}: {error}") from None
        weights = find_ocr_weights(settings.ocr)
        writing = join_lines(load_reader(weights, cores()).read(picture)) if weights else ""
        encoder = load_encoder(self._backbone, settings.backbone.engine, cores())
        signals = entailment.signals_of(
            self._model,
            self._prior,
            text_features(encoder, [storable(text)], self._dictionary),
            image_features(encoder, data, writing, settings.shards, self._dictionary),
        )
        (similarity,) = self._thresholds.similarities(signals)
        label = self._thresholds.label(similarity)
        return self._answer(
            [Judgement(image=str(image), text=text, similarity=similarity, label=label)]
        )

    def table(self) -> Entailments:
        """The settings' one source goes through a scratch workspace, and never into the user's."""
        with scratch_folder() as folder:
            scratch = Workspace(str(folder))
            shards = encode_in(scratch, self._settings, self._backbone, self._dictionary)
            posts = list(current_posts(scratch.shards, shards))
            splits = Splits(scratch, shards)
            if not (entries := [entry for entry in splits.entries if entry.pairs]):
                raise InputError("--pairs: no row has both an image and a text")
            pairs = splits.features(self._backbone, entries)
        if lacking := len(posts) - len(entries):
            progress.note(f"{lacking} post(s) lack a text, or a readable image that is not held")
        if others := {e.label for e in entries if e.label and not entailment.label_of(e)}:
            progress.note(f"{len(others)} other label(s), such as {min(others)}, are not counted")
        texts = {text.key: "\n".join(filter(None, text)) for p in posts for text in p.titled_texts}
        files = {(post.id, item.sha256): item.url for post in posts for item in post.media}
        signals = entailment.pair_signals(self._model, self._prior, pairs)
        similarities = self._thresholds.similarities(signals)
        judgements = (
            Judgement(
                image=files[entry.id, image],
                text=texts[text],
                similarity=similarity,
                label=self._thresholds.label(similarity),
                given=entailment.label_of(entry),
                split=entry.split if entry.is_split_given else None,
            )
            for (entry, text, image), similarity in zip(
                entailment.each_pair(entries), similarities, strict=True
            )
        )
        return self._answer(sorted(judgements, key=lambda pair: (pair.image, pair.text)))

    def _answer(self, pairs: list[Judgement]) -> Entailments:
        return Entailments(
            model=self._unit.name,
            thresholds=self._thresholds,
            pairs=pairs,
            accuracy=_accuracy(pairs),
        )

    def _cached_calibration(self, workspace: Workspace, snapshot: Snapshot) -> Calibration:
        """Not frozen with the model, since labelled pairs may come in without a new training."""
        key = digest(self._unit.manifest.model_dump(), snapshot.shards, VERSION)
        path = cache_folder("entailment") / f"{key}.json"
        with suppress(FileNotFoundError, ValueError):  # the seal of a half-written file is broken
            return Calibration.model_validate(unseal(path.read_bytes()))
        splits = Splits(workspace, snapshot.shards)
        encode_prepared(workspace, snapshot, self._settings, self._backbone)
        features = partial(splits.features, self._backbone)
        calibration = entailment.calibrate(self._model, splits.entries, features)
        progress.note(f"fitted the thresholds on {calibration.thresholds.pairs} labelled pairs")
        path.write_bytes(seal(calibration.model_dump(mode="json")))
        return calibration


def _accuracy(pairs: list[Judgement]) -> Accuracy | None:
    """On the labelled rows marked as test, or on all labelled rows if none is."""
    labelled = [pair for pair in pairs if pair.given]
    marked = [pair for pair in labelled if pair.split == "test"]
    if not (counted := marked or labelled):
        return None
    counts = Counter((pair.given, pair.label) for pair in counted)
    return Accuracy(
        per_cent=100 * sum(counts[label, label] for label in LABELS) / len(counted),
        pairs=len(counted),
        is_of_test_rows=bool(marked),
        confusion={given: {label: counts[given, label] for label in LABELS} for given in LABELS},
    )
