"""Mask personal numbers before anything stores them."""

from collections.abc import Iterable
from dataclasses import replace
from io import StringIO

from corpus.personal_numbers import Number, find_numbers
from corpus.records import Post

MASK = "*"


def mask(text: str) -> str:
    """Each character of a personal number becomes a star."""
    while numbers := find_numbers(text):  # without one, its neighbour may read differently
        text = _starred(text, numbers)
    return text


def mask_post(post: Post) -> Post:
    """Title and texts are read as one page, since the title may be a list's only header."""
    parts = (post.title, *post.texts)
    page = StringIO(mask("\n".join(map(mask, parts))), newline="")
    title, *texts = (page.read(len(part) + 1)[: len(part)] for part in parts)
    return replace(post, title=title, texts=tuple(texts), author=post.author and mask(post.author))


def _starred(text: str, numbers: Iterable[Number]) -> str:
    characters = list(text)
    for _, start, end in numbers:
        characters[start:end] = MASK * (end - start)
    return "".join(characters)
