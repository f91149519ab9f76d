"""Three real sites on loopback: how long one `tuwen run` takes, and a second run."""

import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.command import tuwen
from benchmarks.data import data_set, site_posts
from corpus.digests import sha256
from tuwen.demo.server import serving


def main() -> None:
    with ExitStack() as stack:
        sites = sorted({post["site"] for post in site_posts()})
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
        print(f"  {len(status['held'])} images are held")
        timed("search by text", "search", "运动会 合影", "-w", workspace)


def timed(label: str, *arguments: object) -> Any:
    start = time.perf_counter()
    document = tuwen(*arguments)
    print(f"{label}: {time.perf_counter() - start:.1f} s")
    return document


def checksums(folder: str) -> set[tuple[Path, str]]:
    return {(path, sha256(path.read_bytes())) for path in Path(folder).rglob("*") if path.is_file()}


if __name__ == "__main__":
    main()
