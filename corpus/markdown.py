"""Markdown in which crawled text stays text."""

import re
from collections.abc import Iterable, Sequence

MARKUP = re.compile(r"[\\`*_\[\]<>|~&!#$@]|:(?=//)|(?<=www)\.")


def text(value: object) -> str:
    return MARKUP.sub(lambda match: f"&#{ord(match[0])};", " ".join(str(value).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Empty if there are no rows."""
    lines = [f"| {' | '.join(map(text, row))} |" for row in rows]
    head = [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    return "\n".join(head + lines) if lines else ""
