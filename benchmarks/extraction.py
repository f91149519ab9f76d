"""Posts, titles, bodies and images on real sites: with profiles, without, and stock trafilatura."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from w3lib.encoding import html_to_unicode

from benchmarks.command import tuwen
from benchmarks.data import data_set, site_posts
from benchmarks.stock_spider import stock_extraction
from corpus.digests import sha256
from tuwen.demo.server import serving

MARKDOWN_IMAGE = re.compile(r"!\[[^\]]*\]\(([^)\s]+)[^)]*\)")


class Found(NamedTuple):
    title: str
    text: str
    images: set[str]


Key = tuple[str, str]
"""A site and a page."""


def main(show_misses: bool) -> None:
    reference = {
        (post["site"], page_of(post["page"])): post for post in site_posts() if post["linked"]
    }
    sites = sorted({site for site, _ in reference})
    results = {
        "tuwen": crawl(sites, ""),
        "tuwen, profiles off": crawl(sites, 'profile = "none"'),
        "trafilatura, given the posts' pages": dict(stock(reference)),
    }
    print(f"{len(reference)} linked posts")
    for name, found in results.items():
        print(f"{name}: {score(reference, found, show_misses and 'tuwen' in name)}")


def crawl(sites: list[str], option: str) -> dict[Key, Found]:
    with ExitStack() as stack:
        urls = {stack.enter_context(serving(data_set("sites") / site)): site for site in sites}
        folder = Path(stack.enter_context(TemporaryDirectory()))
        sources = (
            f'[[sources]]\nname = "{s}"\nurls = ["{u}"]\n{option}\n' for u, s in urls.items()
        )
        (folder / "tuwen.toml").write_text("".join(sources))
        tuwen("crawl", "-w", folder / "workspace", "-c", folder / "tuwen.toml")
        posts = tuwen("export", "posts", "-w", folder / "workspace")["posts"]
    return {
        (urls.get(urljoin(url, "/"), ""), page_of(urlsplit(url).path)): Found(
            post["title"], post["text"], {image["sha256"] for image in post["images"]}
        )
        for post in posts
        for url in (post["url"], *post["aliases"])
    }


def stock(reference: Mapping[Key, Any]) -> Iterator[tuple[Key, Found]]:
    for key, post in reference.items():
        root, url = data_set("sites") / post["site"], f"http://site/{post['page']}"
        _, html = html_to_unicode(None, (root / post["page"]).read_bytes())
        if document := stock_extraction(html, url):
            sources = (tag.get("src", "") for tag in document.body.iter("graphic"))
            files = (root / unquote(urlsplit(urljoin(url, src)).path)[1:] for src in sources)
            images = {sha256(file.read_bytes()) for file in files if file.is_file()}
            text = MARKDOWN_IMAGE.sub("", document.text or "")
            yield key, Found(document.title or "", text, images)


def score(reference: Mapping[Key, Any], posts: Mapping[Key, Found], show_misses: bool) -> str:
    counts: Counter[str] = Counter()
    misses: defaultdict[Key, list[str]] = defaultdict(list)
    for key, wanted in reference.items():
        images = {sha256(path.read_bytes()) for path in wanted["images"]}
        title, text, kept = posts.get(key, Found("", "", set()))
        checks = {
            "found": key in posts,
            "bodies": key in posts and bigram_f1(text, wanted["text"]) >= 0.9,
            "titles": letters(title) == letters(wanted["title"]),
        }
        counts.update(
            checks | {"wanted": len(images), "kept": len(kept), "right": len(kept & images)}
        )
        misses[key] += [
            name for name, holds in (checks | {"images": kept == images}).items() if not holds
        ]
    for key, names in misses.items():
        if names and show_misses:
            print(f"  {'/'.join(key)}: {', '.join(names)}")
    shares = (
        f"{name} {counts[name] / len(reference):.1%}" for name in ("found", "bodies", "titles")
    )
    return (
        f"{', '.join(shares)}, image recall {counts['right'] / counts['wanted']:.1%} and "
        f"precision {counts['right'] / counts['kept']:.1%}"
    )


def page_of(path: str) -> str:
    return unquote(path).removeprefix("/").removesuffix("index.html")


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def bigram_f1(found: str, wanted: str) -> float:
    ours, theirs = (Counter(pairwise("".join(text.split()))) for text in (found, wanted))
    return 2 * (ours & theirs).total() / (ours + theirs).total() if ours or theirs else 1


if __name__ == "__main__":
    main(show_misses="--misses" in sys.argv)
