"""Mask personal numbers before anything stores them."""

from collections.abc import Iterable
from dataclasses import replace

from corpus.personal_numbers import Number, find_numbers
from corpus.records import Post

MASK = "*"


def mask(text: str) -> str:
    """Each character of a personal number becomes a star."""
    while numbers := find_numbers(text):  # without one, its neighbour may read differently
        text = _starred(text, numbers)
    return text


def mask_post(post: Post) -> Post:
    return replace(
        post,
        title=mask(post.title),
        texts=tuple(map(mask, post.texts)),
        author=post.author and mask(post.author),
    )


def _starred(text: str, numbers: Iterable[Number]) -> str:
    characters = list(text)
    for _, start, end in numbers:
        characters[start:end] = MASK * (end - start)
    return "".join(characters)
