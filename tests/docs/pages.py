"""The README and the manual, parsed."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {
    path: MarkdownIt("commonmark").enable("table").parse(path.read_text("utf-8"))
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
