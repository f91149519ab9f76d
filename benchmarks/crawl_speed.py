"""`tuwen crawl` beside a stock Scrapy spider that calls trafilatura."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.command import tuwen
from benchmarks.large_site import posts_among, serving

SITES = [(2_000, "full"), (20_000, "full"), (20_000, "bare")]


def main() -> None:
    for pages, style in SITES:
        with serving(pages, style) as url, TemporaryDirectory() as folder:
            output = Path(folder, "stock.jsonl")
            ours = measure("tuwen", "crawl", url, "-w", f"{folder}/workspace", "--json")
            stock = measure("benchmarks.stock_spider", url, str(output))
            posts = tuwen("status", "-w", f"{folder}/workspace")["posts"]
            with output.open("rb") as lines:
                items = sum(1 for _ in lines)
        print(f"{pages} {style} pages, of which {posts_among(pages)} are posts")
        print(f"  tuwen: {posts} posts in {ours[0]:.1f} s; {ours[1]}")
        print(f"  stock: {items} items in {stock[0]:.1f} s; {stock[1]}")
        print(f"  ratio: {stock[0] / ours[0]:.1f}", flush=True)


def measure(module: str, *arguments: str) -> tuple[float, str]:
    """Seconds from the command's start to its end, and the peak memory of each of its processes."""
    start, peaks = time.perf_counter(), dict[int, int]()
    with psutil.Popen([sys.executable, "-m", module, *arguments], stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for process in (run, *run.children()):
                    peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss)
            time.sleep(0.1)
    assert run.returncode == 0
    memory = " + ".join(str(peak >> 20) for peak in peaks.values())
    return time.perf_counter() - start, f"peak memory {memory} MB"


if __name__ == "__main__":
    main()
