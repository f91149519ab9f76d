"""`evaluate`: a model's figures on held-out posts, beside the untrained baseline."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from corpus import progress
from corpus.errors import InputError
from corpus.marks import Marks
from corpus.posts import current_posts
from corpus.records import Document
from corpus.shards import Shard
from corpus.units import Unit
from corpus.workspace import Workspace
from modeling.bootstrap import Intervals, bootstrap, metrics_of
from modeling.entailment import label_of
from modeling.examples import Examples, pick_examples
from modeling.metrics import Metrics, directions
from modeling.model_unit import UNTRAINED, read_card, read_model
from modeling.pairs import MAX_HELD_OUT, Entry, Pairs, Splits


class Evaluation(Document):
    model: str
    posts: int
    dropped: int
    """Held-out posts that share an image or a near-identical text with training."""
    metrics: Metrics
    untrained: Metrics
    intervals: Intervals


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
        """The posts with pairs that are true matches, less what is withheld."""
        matching = (entry for entry in entries if label_of(entry) in (None, "entailment"))
        shown = self._shown_images()
        censored = (
            entry._replace(images=tuple(key for key in entry.images if key in shown[entry.id]))
            for entry in matching
            if entry.id in shown
        )
        return [entry for entry in censored if entry.pairs]

    def _shown_images(self) -> dict[str, set[str]]:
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


def evaluate_test_split(model: Unit, material: Material) -> Findings:
    card = read_card(model)
    splits = Splits(material.workspace, material.shards)
    _, pairs = splits.load(card.backbone, "test", card.settings.max_posts)
    if not (entries := material.usable(pairs.entries)):
        raise InputError(
            f"the test split has no image–text pairs ({pairs.dropped} dropped as reposts of "
            "training posts); give some with --pairs"
        )
    return _evaluate(model, pairs.only(entries, pairs.dropped))


def evaluate_given_pairs(model: Unit, material: Material) -> Findings:
    """On the posts marked as test, or on all of them if none is."""
    splits = Splits(material.workspace, material.shards)
    paired = [entry for entry in splits.entries if entry.pairs]
    if not paired:
        raise InputError("--pairs: no row has both an image and a text")
    marked = [entry for entry in paired if entry.is_split_given and entry.split == "test"]
    if not (entries := material.usable(marked or paired)):
        raise InputError("--pairs: every pair is held, forgotten or labelled as no match")
    if len(entries) > (most := MAX_HELD_OUT["test"]):
        progress.note(f"--pairs: measuring on {most} of the {len(entries)} posts")
    return _evaluate(model, splits.features(read_card(model).backbone, entries[:most]))


def _evaluate(model: Unit, pairs: Pairs) -> Findings:
    untrained = [way.outcomes() for way in directions(read_model(model, UNTRAINED), pairs)]
    forth, back = directions(read_model(model), pairs)
    live = [forth.outcomes(), back.outcomes()]
    evaluation = Evaluation(
        model=model.name,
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
