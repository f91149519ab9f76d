"""A model's card as Markdown: its data, its settings and its figures on validation."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from modeling.metrics import Metrics
from modeling.weights import Backbone

if TYPE_CHECKING:
    from modeling.model_unit import Card, Outcome


def to_markdown(name: str, card: "Card") -> str:
    """It holds no text or address of any post, so there is nothing in it to forget."""
    return "".join(f"{line}\n" for line in _lines(name, card))


def _lines(name: str, card: "Card") -> Iterator[str]:
    yield f"# tuwen model {name}\n"
    yield f"Method `{card.settings.method}`, on features of {_encoder(card.backbone)}."
    if card.backbone.fine_tuning:
        yield "That backbone is fine-tuned, but not in the untrained rows below."
    if card.backbone.audio:
        yield f"Sounds are encoded by {_encoder(card.backbone.audio)}."
    yield f"The corpus had {card.posts} posts and {card.pairs} pairs.\n"
    yield f"Outcome: {card.summary}."
    for kind, outcome in card.outcomes.items():
        if outcome.training_pairs or outcome.validation:
            yield from _section("text", kind, outcome)
    if card.transition and card.transition.validation:
        yield from _section("image", "image_b", card.transition)
    yield "\n## Settings\n\n```toml\n[train]"
    for key, value in card.settings.shaping.items():
        if value is not None:
            yield f"{key} = {json.dumps(value, ensure_ascii=False)}"
    yield "```"


def _section(query: str, kind: str, outcome: "Outcome") -> Iterator[str]:
    yield f"\n## {query.capitalize()} and {kind}\n"
    yield f"{outcome.training_pairs} training pairs, {outcome.validation_pairs} validation pairs."
    if outcome.validation and outcome.untrained_validation:
        yield f"Epoch {outcome.epoch} was chosen on these figures, so they flatter the model;"
        yield "`tuwen evaluate` measures on the test split.\n"
        forth, back = f"{query}→{kind}", f"{kind}→{query}"
        yield f"| validation | {forth} R@1/5/10 | mAP | {back} R@1/5/10 | mAP | mean |"
        yield "|---|---|---|---|---|---|"
        yield _row("untrained", outcome.untrained_validation)
        yield _row("this model", outcome.validation)


def _row(label: str, metrics: Metrics) -> str:
    ways = (metrics.text_to_image, metrics.image_to_text)
    cells = (f"{way.r1:.1f} / {way.r5:.1f} / {way.r10:.1f} | {way.map:.1f}" for way in ways)
    return f"| {label} | {' | '.join(cells)} | {metrics.mean_recall:.1f} |"


def _encoder(weights: Backbone) -> str:
    return f"`{weights.name}` ({weights.revision or weights.identity})"
