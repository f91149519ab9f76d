"""`evaluate`: a model's figures on held-out posts, beside the untrained baseline."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from corpus import progress
from corpus.errors import InputError
from corpus.marks import Marks
from corpus.posts import current_posts
from corpus.records import Document, Kind
from corpus.shards import Shard
from corpus.units import Unit
from corpus.workspace import Workspace
from modeling.bootstrap import Intervals, bootstrap, first_owners, metrics_of, owning_posts
from modeling.engine import Ints
from modeling.examples import Examples, pick_examples
from modeling.metrics import Direction, Metrics, directions
from modeling.model_unit import UNTRAINED, Card, read_card, read_model, read_transition
from modeling.pairs import MAX_HELD_OUT, Entry, Pairs, Splits
from modeling.sides import Row, SideSource, matched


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

    @property
    def counterpart(self) -> str:
        """What the figures call a text."""
        return "image" if self.kind == "image_b" else "text"

    def to_json(self) -> dict[str, Any]:
        """Between two image modalities, the directions are named for those."""
        text = self.model_dump_json(exclude={"other_kinds"})
        if self.kind == "image_b":
            text = text.replace('"text_to_image"', '"image_to_image_b"')
            text = text.replace('"image_to_text"', '"image_b_to_image"')
        return {**json.loads(text), "other_kinds": [one.to_json() for one in self.other_kinds]}


class Queries(NamedTuple):
    """Of both directions."""

    posts: int
    dropped: int
    keys: Sequence[Sequence[str]]
    owners: Sequence[Ints]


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

    def usable_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            shown = self._shown_media.get(row.id, ())
            keys = {kind: tuple(k for k in own if k in shown) for kind, own in row.keys.items()}
            yield row._replace(keys=keys)

    @cached_property
    def _shown_media(self) -> dict[str, set[str]]:
        """Of each post that is not forgotten."""
        units, withheld = self.workspace.shards, set(self.held)
        for name in self.shards if self.forgotten.phrases else ():
            writing = Shard(units[name]).writing
            withheld |= {key for key, text in writing.items() if self.forgotten.has_phrase_of(text)}
        return {
            post.id: {item.sha256 for item in allowed.media} - withheld
            for post in current_posts(units, self.shards)
            if (allowed := self.forgotten.censor(post))
        }


def evaluate_test_split(model: Unit, material: Material) -> list[Findings]:
    """Of each kind of media that has test pairs."""
    card, splits = read_card(model), Splits(material.workspace, material.shards)
    findings, dropped = _evaluate_transition(model, material, splits, is_given=False), 0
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
    findings = _evaluate_transition(model, material, splits, is_given=True)
    if not ((chosen := chosen or _paired(splits, lambda _: True)) or findings):
        raise InputError(
            "--pairs: no row has both a text and an image, a video or a sound, and none "
            "matches an image with an image_b that the model can read "
            "(rows labelled neutral or contradiction are left out)"
        )
    most = MAX_HELD_OUT["test"]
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
    ways = directions(read_model(model, kind=kind), pairs)
    before = directions(read_model(model, UNTRAINED, kind), plain)
    queries = Queries(
        len(pairs.entries), pairs.dropped, (pairs.text_keys, pairs.image_keys), owning_posts(pairs)
    )
    return _findings(model, kind, queries, ways, before)


def _evaluate_transition(
    model: Unit, material: Material, splits: Splits, is_given: bool
) -> list[Findings]:
    """On the test split or, of a given table, on all its rows unless some are marked as test."""
    if not (card := read_card(model)).can_find("image_b"):
        return []
    source = SideSource(material.workspace.store, splits, card.backbone)
    transition = read_transition(model)
    rows = source.rows_of("test", transition.bands)
    kept = source.unseen(rows)
    if is_given:
        rows = kept = [row for row in rows if row.is_split_given] or source.rows_of(
            None, transition.bands
        )
    if not (usable := matched(material.usable_rows(kept), MAX_HELD_OUT["test"])):
        return []
    sides = source.load(usable, card.settings)
    keys = [side.keys for side in sides.by_kind.values()]
    owners = [
        first_owners(side.keys, [row.keys[kind] for row in usable])
        for kind, side in sides.by_kind.items()
    ]
    queries = Queries(len(usable), len(rows) - len(kept), keys, owners)
    before = sides.directions(read_transition(model, UNTRAINED))
    return [_findings(model, "image_b", queries, sides.directions(transition), before)]


def _findings(
    model: Unit,
    kind: Kind,
    queries: Queries,
    ways: Sequence[Direction],
    before: Sequence[Direction],
) -> Findings:
    live, untrained = ([way.outcomes() for way in own] for own in (ways, before))
    evaluation = Evaluation(
        model=model.name,
        kind=kind,
        posts=queries.posts,
        dropped=queries.dropped,
        metrics=metrics_of(live),
        untrained=metrics_of(untrained),
        intervals=bootstrap(queries.posts, queries.owners, live, untrained),
    )
    return Findings(
        evaluation,
        pick_examples(ways[0], live[0], untrained[0], *queries.keys),
        pick_examples(ways[1], live[1], untrained[1], *reversed(queries.keys)),
    )
