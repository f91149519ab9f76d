"""Pairs of one modality: two texts, or two images, of one post."""

from dataclasses import replace
from typing import Literal

from modeling.items import Items, rows_of
from modeling.pairs import Entry, Pairs

Alike = Literal["texts", "images"]


def distinct(entry: Entry, alike: Alike) -> tuple[str, ...]:
    return tuple(dict.fromkeys(entry.texts if alike == "texts" else entry.images))


def alike_pairs(pairs: Pairs, alike: Alike) -> Pairs:
    """A post's first, third, … take the place of its texts, and the others that of its images.

    Losses and figures then work as they do across modalities. Terms and writing are left out,
    since the encoder would not learn what they already match.
    """
    entries = [
        # A judgement is of an image against a text, and says nothing of these pairs.
        entry._replace(
            texts=own[::2],
            images=own[1::2],
            label=None if entry.is_judged else entry.label,
            is_judged=False,
        )
        for entry in pairs.entries
        if len(own := distinct(entry, alike)) > 1
    ]
    is_text = alike == "texts"
    keys, items = (pairs.text_keys, pairs.texts) if is_text else (pairs.image_keys, pairs.images)
    left = sorted({key for entry in entries for key in entry.texts})
    right = sorted({key for entry in entries for key in entry.images})
    lefts, rights = (Items.clips(items.vectors[rows_of(side, keys)]) for side in (left, right))
    lefts = replace(lefts, writing=None)
    return Pairs(entries, left, lefts, right, rights, pairs.dropped, pairs.matches_classes)
