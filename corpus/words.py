"""Cut text into words, and into the terms that lexical matching counts."""

import hashlib
import io
import logging
import marshal
import re
import unicodedata
import warnings
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from corpus.machine import cache_folder
from corpus.records import Text
from corpus.spelling import simplify, unify

TERM_IDS = 1 << 62
TITLE_WEIGHT = 3
HAN_PAIR = re.compile(r"(?=([\u3400-\u9fff]{2}))")
HAS_LETTER = re.compile(r"[^\W_]")
ENGLISH_FILLERS = frozenset(
    ["a", "an", "and", "at", "by", "for", "from", "in", "is", "of", "on", "or", "the", "to", "with"]
)


class Segmented(NamedTuple):
    words: list[str]
    terms: dict[int, int]
    """How often each term occurs, by its id: a hash below TERM_IDS, so no vocabulary is kept."""


def segment(text: Text, dictionary: str = "") -> Segmented:
    """Terms are jieba's words and, since names and OCR slips defeat it, pairs of characters."""
    words: list[str] = []
    terms: Counter[int] = Counter()
    for part, weight in ((text.title, TITLE_WEIGHT), (text.body, 1)):
        folded = fold(part)
        found = list(filter(HAS_LETTER.search, _jieba(dictionary).cut(folded))) if folded else []
        words += found
        pairs = HAN_PAIR.findall(folded)
        for term, count in Counter([*found, *(f" {pair}" for pair in pairs)]).items():
            terms[_term_id(term)] += count * weight
    return Segmented(words, dict(terms))


def query_terms(query: str, dictionary: str) -> dict[int, int]:
    """Without English fillers, which in a Chinese corpus are rare enough to outweigh the rest."""
    words = query.split()
    kept = [word for word in words if fold(word) not in ENGLISH_FILLERS or word.isupper()]
    return segment(Text("", " ".join(kept or words)), dictionary).terms


def cut(text: str) -> list[str]:
    """Words, punctuation and spaces as they are written, by the stock dictionary."""
    return list(_jieba("").cut(text))


def fold(text: str) -> str:
    """Traditional, full-width and upper-case forms match their plain ones."""
    return simplify(unicodedata.normalize("NFKC", text).casefold())


@lru_cache(maxsize=1 << 18)
def _term_id(term: str) -> int:
    data = unify(term).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little") % TERM_IDS


@lru_cache(maxsize=1)
def _jieba(dictionary: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        import jieba

    jieba.setLogLevel(logging.WARNING)
    tokenizer = jieba.Tokenizer()
    cache = cache_folder("jieba") / "jieba.cache"  # the default is shared between users
    tokenizer.cache_file = str(cache)
    with suppress(OSError, EOFError, ValueError, TypeError):  # then jieba writes it anew
        # jieba would read it a few bytes at a time.
        tokenizer.FREQ, tokenizer.total = marshal.loads(cache.read_bytes())
        tokenizer.initialized = True
    jieba.finalseg.Force_Split_Words.clear()  # an earlier dictionary's words of frequency 0
    tokenizer.load_userdict(io.StringIO(dictionary))
    return tokenizer
