"""`evaluate`: a model's figures on held-out posts, beside the untrained baseline."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from corpus import progress
from corpus.errors import InputError
from corpus.marks import Marks
from corpus.posts import current_posts
from corpus.records import Document, Kind
from corpus.shards import Shard
from corpus.units import Unit
from corpus.workspace import Workspace
from modeling.bootstrap import Intervals, bootstrap, metrics_of
from modeling.examples import Examples, pick_examples
from modeling.metrics import Metrics, directions
from modeling.model_unit import UNTRAINED, Card, read_card, read_model
from modeling.pairs import MAX_HELD_OUT, Entry, Pairs, Splits


class Evaluation(Document):
    model: str
    kind: Kind
    """What the figures call an image."""
    posts: int
    dropped: int
    """Held-out posts that share an image or a near-identical text with training."""
    metrics: Metrics
    untrained: Metrics
    intervals: Intervals
    other_kinds: tuple["Evaluation", ...] = ()


@dataclass(frozen=True)
class Findings:
    evaluation: Evaluation
    text_to_image: Examples
    image_to_text: Examples


@dataclass(frozen=True)
class Material:
    """The shards to measure on, and what in them must be neither counted nor shown."""

    workspace: Workspace
    shards: Sequence[str]
    forgotten: Marks
    held: Collection[str]

    def usable(self, entries: Sequence[Entry]) -> list[Entry]:
        """The posts that still have pairs without what is withheld."""
        shown = self._shown_media
        censored = (
            entry._replace(images=tuple(key for key in entry.images if key in shown[entry.id]))
            for entry in entries
            if entry.id in shown
        )
        return [entry for entry in censored if entry.positives]

    @cached_property
    def _shown_media(self) -> dict[str, set[str]]:
        """Of each post that is not forgotten."""
        units, withheld = self.workspace.shards, set(self.held)
        for name in self.shards if self.forgotten.phrases else ():
            rows = Shard(units[name]).images.select(["sha256", "ocr"]).to_pylist()
            withheld |= {row["sha256"] for row in rows if self.forgotten.has_phrase_of(row["ocr"])}
        return {
            post.id: {item.sha256 for item in allowed.media} - withheld
            for post in current_posts(units, self.shards)
            if (allowed := self.forgotten.censor(post))
        }


def evaluate_test_split(model: Unit, material: Material) -> list[Findings]:
    """Of each kind of media that has test pairs."""
    card, splits = read_card(model), Splits(material.workspace, material.shards)
    findings, dropped = [], 0
    for kind in _known(card, _paired(splits, lambda entry: entry.split == "test")):
        _, pairs = splits.load(card.backbone, "test", card.settings.max_posts, kind)
        dropped += pairs.dropped
        if entries := material.usable(pairs.entries):
            findings.append(_evaluate(model, splits, kind, pairs.only(entries, pairs.dropped)))
    if not findings:
        raise InputError(
            f"the test split has no pairs to measure on ({dropped} dropped as reposts of "
            "training posts); give some with --pairs"
        )
    return findings


def evaluate_given_pairs(model: Unit, material: Material) -> list[Findings]:
    """On the posts marked as test, or on all of them if none is."""
    card, splits = read_card(model), Splits(material.workspace, material.shards)
    chosen = _paired(splits, lambda entry: entry.is_split_given and entry.split == "test")
    if not (chosen := chosen or _paired(splits, lambda _: True)):
        raise InputError(
            "--pairs: no row has both a text and an image, a video or a sound "
            "(rows labelled neutral or contradiction are left out)"
        )
    findings, most = [], MAX_HELD_OUT["test"]
    for kind in _known(card, chosen):
        if len(entries := material.usable(chosen[kind])) > most:
            progress.note(f"--pairs: measuring on {most} of the {len(entries)} {kind} posts")
        if entries:
            pairs = splits.features(card.backbone, entries[:most], kind)
            findings.append(_evaluate(model, splits, kind, pairs))
    if not findings:
        raise InputError("--pairs: every pair is held, forgotten or of a kind that the model lacks")
    return findings


def _paired(splits: Splits, is_wanted: Callable[[Entry], bool]) -> dict[Kind, list[Entry]]:
    return {
        kind: wanted
        for kind, entries in splits.by_kind.items()
        if (wanted := [entry for entry in entries if entry.positives and is_wanted(entry)])
    }


def _known(card: Card, kinds: Iterable[Kind]) -> Iterator[Kind]:
    for kind in kinds:
        if kind == "audio" and kind not in card.clips:
            progress.note("audio is left out: the model was made before the workspace had any")
        else:
            yield kind


def _evaluate(model: Unit, splits: Splits, kind: Kind, pairs: Pairs) -> Findings:
    backbone, plain = read_card(model).backbone, pairs
    if backbone.fine_tuning:
        plain = splits.features(backbone.pretrained, pairs.entries, kind)
    untrained = [way.outcomes() for way in directions(read_model(model, UNTRAINED, kind), plain)]
    forth, back = directions(read_model(model, kind=kind), pairs)
    live = [forth.outcomes(), back.outcomes()]
    evaluation = Evaluation(
        model=model.name,
        kind=kind,
        posts=len(pairs.entries),
        dropped=pairs.dropped,
        metrics=metrics_of(live),
        untrained=metrics_of(untrained),
        intervals=bootstrap(pairs, live, untrained),
    )
    return Findings(
        evaluation,
        pick_examples(forth, live[0], untrained[0], pairs.text_keys, pairs.image_keys),
        pick_examples(back, live[1], untrained[1], pairs.image_keys, pairs.text_keys),
    )
