"""Traditional and full-width text, as its simplified and plain form. Only matching sees this."""

import re
from functools import cache
from typing import Any

VERSION = 1
HAN_RUN = re.compile(r"[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+")
WIDE_RUN = re.compile("[０-９Ａ-Ｚａ-ｚ]+")
WIDE_OFFSET = ord("０") - ord("0")


def simplify(text: str) -> str:
    """By words, so that it still reads well: 乾燥 becomes 干燥, and 乾隆 stays."""
    narrow = WIDE_RUN.sub(lambda run: "".join(chr(ord(c) - WIDE_OFFSET) for c in run[0]), text)
    # Hong Kong's table adds variants to the plain one; Taiwan's would alter simplified text too.
    return HAN_RUN.sub(lambda run: _converter("hk2s").convert(run[0]), narrow)


def unify(text: str) -> str:
    """One form for all variants of a character wherever it stands, so a part matches its whole."""
    return HAN_RUN.sub(lambda run: "".join(map(_unified, run[0])), text)


@cache
def _unified(character: str) -> str:
    seen: list[str] = []
    while character not in seen:
        seen.append(character)
        for variety in ("t2s", "tw2s", "hk2s"):
            character = _converter(variety).convert(character)
    return min(seen[seen.index(character) :])


@cache
def _converter(variety: str) -> Any:
    import opencc

    return opencc.OpenCC(variety)
