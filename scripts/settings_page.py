"""Write the tables of docs/settings.md from the fields of corpus.settings.

python -m scripts.settings_page
"""

import ast
import inspect
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from corpus.settings import SECTIONS
from corpus.settings.section import SECONDS_IN

PAGE = Path(__file__).resolve().parents[1] / "docs" / "settings.md"
HEADER = "| key | default | meaning |\n|---|---|---|\n"
OPERATING = ["writer", "status", "schedule"]
TABLES = [
    ["sources"],
    [name for name in SECTIONS if name not in ("sources", *OPERATING)],
    OPERATING,
]
"""The sections in each of the page's tables."""


def updated(page: str) -> str:
    first, *others = re.split(re.escape(HEADER) + r"(?:\|.*\n)*", page)
    return first + "".join(
        HEADER + "".join(row for section in sections for row in rows(section)) + prose
        for sections, prose in zip(TABLES, others, strict=True)
    )


def rows(section: str) -> Iterator[str]:
    """The docstrings are read here, since pydantic would parse the source at every start."""
    model = SECTIONS[section]
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    for statement, following in pairwise([*definition.body, None]):
        if not isinstance(statement, ast.AnnAssign):
            continue
        key = ast.unparse(statement.target)
        match following:
            case ast.Expr(ast.Constant(str(docstring))):
                meaning, _, unset = " ".join(docstring.split()).partition(" Unset: ")
            case _:
                raise ValueError(f"{section}.{key} needs a docstring that gives its meaning")
        field, is_time = model.model_fields[key], ast.unparse(statement.annotation) == "Seconds"
        default = "required" if field.is_required() else spelled(field.default, is_time)
        yield f"| `{section}.{key}` | {unset.removesuffix('.') or default} | {meaning} |\n"


def spelled(default: object, is_time: bool) -> str:
    match default:
        case bool():
            return str(default).lower()
        case str():
            return f"`{default}`"
        case int() | float():
            for unit, seconds in reversed(SECONDS_IN.items()):
                if is_time and default and default % seconds == 0:
                    return f"`{default / seconds:g}{unit}`"
            return f"{default:.10g}"
        case _:
            return f"`{default}`" if default else "none"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
