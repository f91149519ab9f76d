"""`tuwen crawl` beside a stock Scrapy spider that calls trafilatura."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import costs
from benchmarks.command import TUWEN, tuwen
from benchmarks.large_site import posts_among, serving

SITES = [(2_000, "full"), (20_000, "full"), (20_000, "bare")]


def main() -> None:
    for pages, style in SITES:
        with serving(pages, style) as url, TemporaryDirectory() as folder:
            output = Path(folder, "stock.jsonl")
            ours, _ = costs.run(*TUWEN, "crawl", url, "-w", f"{folder}/workspace")
            stock, _ = costs.run(sys.executable, "-m", "benchmarks.stock_spider", url, output)
            posts = tuwen("status", "-w", f"{folder}/workspace")["posts"]
            with output.open("rb") as lines:
                items = sum(1 for _ in lines)
        print(f"{pages} {style} pages, of which {posts_among(pages)} are posts")
        print(f"  tuwen: {posts} posts in {ours}")
        print(f"  stock: {items} items in {stock}")
        print(f"  ratio: {stock.seconds / ours.seconds:.1f}", flush=True)


if __name__ == "__main__":
    main()
