"""Three real sites on loopback: what one `tuwen run` finds, how long it takes, and a second run."""

import time
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from benchmarks.command import tuwen
from benchmarks.data import data_set, site_posts
from corpus.digests import sha256
from tuwen.demo.server import serving


def main() -> None:
    reference = [post for post in site_posts() if post["linked"]]
    with ExitStack() as stack:
        sites = sorted({post["site"] for post in reference})
        urls = {site: stack.enter_context(serving(data_set("sites") / site)) for site in sites}
        workspace = stack.enter_context(TemporaryDirectory())
        first = timed("run", "run", *urls.values(), "-w", workspace)
        print(
            "  "
            + ", ".join(f"{name} {step['seconds']:.0f} s" for name, step in first["steps"].items())
        )
        before = checksums(workspace)
        second = timed("the same run again", "run", *urls.values(), "-w", workspace)
        made = sum(step["made"] for step in second["steps"].values())
        print(f"  made {made} units; changed {len(before - checksums(workspace))} files")
        status = timed("status", "status", "-w", workspace)
        print(
            f"  {status['indexed_posts']} posts and {status['indexed_images']} images are indexed"
        )
        timed("search by text", "search", "运动会 合影", "-w", workspace)
        report_extraction(reference, urls, tuwen("export", "posts", "-w", workspace)["posts"])


def timed(label: str, *arguments: object) -> Any:
    start = time.perf_counter()
    document = tuwen(*arguments)
    print(f"{label}: {time.perf_counter() - start:.1f} s")
    return document


def checksums(folder: str) -> set[tuple[Path, str]]:
    return {(path, sha256(path.read_bytes())) for path in Path(folder).rglob("*") if path.is_file()}


def report_extraction(reference: list[Any], urls: dict[str, str], posts: list[Any]) -> None:
    by_page = {page(url): post for post in posts for url in (post["url"], *post["aliases"])}
    counts: Counter[str] = Counter()
    for wanted in reference:
        images = {sha256(path.read_bytes()) for path in wanted["images"]}
        counts["wanted images"] += len(images)
        if post := by_page.get(page(urls[wanted["site"]] + wanted["page"])):
            kept = {image["sha256"] for image in post["images"]}
            counts["found"] += 1
            counts["titles"] += letters(post["title"]) == letters(wanted["title"])
            counts["bodies"] += bigram_f1(post["text"], wanted["text"]) >= 0.9
            counts.update({"kept images": len(kept), "right images": len(kept & images)})
    print(
        f"of {len(reference)} linked posts: {counts['found']} found, {counts['titles']} titles "
        f"right, {counts['bodies']} bodies with character-bigram F1 ≥ 0.9; image recall "
        f"{counts['right images'] / counts['wanted images']:.1%}, precision "
        f"{counts['right images'] / counts['kept images']:.1%}"
    )


def page(url: str) -> str:
    return unquote(url).removesuffix("index.html")


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def bigram_f1(found: str, wanted: str) -> float:
    ours, theirs = (Counter(pairwise("".join(text.split()))) for text in (found, wanted))
    return 2 * (ours & theirs).total() / (ours + theirs).total() if ours or theirs else 1


if __name__ == "__main__":
    main()
