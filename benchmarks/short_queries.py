"""Queries of a few words on the sites, through the whole search: the post's own text counts.

    python -m benchmarks.short_queries WORKSPACE [QUERIES.jsonl]

A line of the file is {"query": "…", "posts": ["SITE/PAGE", …]}. Without one, each post is asked for
by two words of its title. The workspace is kept, so that the sites are read and encoded once.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.command import tuwen
from benchmarks.site_recall import encode_sites, posts_with_first_images
from corpus.records import Text
from corpus.settings import load_settings
from corpus.words import segment
from corpus.workspace import Workspace
from modeling.metrics import CUTOFFS
from modeling.weights import find_backbone
from retrieval.request import Request
from retrieval.search import Searcher


def from_titles() -> Iterator[tuple[str, list[str]]]:
    """Any post whose title has both words is a right answer."""
    titles = {
        f"{post['site']}/{post['page']}": set(segment(Text(post["title"], "")).words)
        for post in posts_with_first_images()
    }
    for page, own in titles.items():
        if len(words := sorted(word for word in own if len(word) > 1)) > 1:
            chosen = random.Random(page).sample(words, 2)
            yield " ".join(chosen), [other for other in titles if titles[other] >= set(chosen)]


def report(searcher: Searcher, labelled: list[tuple[str, list[str]]]) -> None:
    queries, answers = zip(*labelled, strict=True)
    for find in ("images", "posts"):
        found = zip(searcher.by_texts(queries, Request(find=find)), answers, strict=True)
        shares = [[any(hit.url in own for hit in hits[:k]) for k in CUTOFFS] for hits, own in found]
        figures = " / ".join(f"{share:.1f}" for share in 100 * np.mean(shares, axis=0))
        print(f"{len(queries)} queries → {find}, R@1/5/10: {figures}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Workspace)
    parser.add_argument("queries", nargs="?", type=Path)
    given, settings = parser.parse_args(), load_settings()
    encode_sites(given.workspace, settings, find_backbone(settings.backbone))
    for step in ("train", "embed", "index"):
        tuwen(step, "-w", given.workspace.location)
    lines = given.queries.read_text("utf-8").splitlines() if given.queries else []
    labelled = [(row["query"], row["posts"]) for row in map(json.loads, lines)]
    report(Searcher(given.workspace, settings), labelled or list(from_titles()))


if __name__ == "__main__":
    main()
