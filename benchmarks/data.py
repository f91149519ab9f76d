"""The data sets, which are not part of the project. TUWEN_DATA names their folder."""

import json
import os
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from corpus.machine import cache_folder
from tuwen.demo.server import serving


def data_set(name: str) -> Path:
    """The folder of that name, unpacked into the user's cache if it is an archive."""
    if "TUWEN_DATA" not in os.environ:
        raise SystemExit(f"set TUWEN_DATA to the folder that holds {name}/ or {name}.tar.xz")
    source = Path(os.environ["TUWEN_DATA"]).resolve()
    if (source / name).is_dir():
        return source / name
    folder = cache_folder("benchmarks") / name
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        with tarfile.open(source / f"{name}.tar.xz") as archive:
            archive.extractall(draft, filter="data")
        (draft / name).rename(folder)
        shutil.rmtree(draft)
    return folder


def site_posts() -> list[dict[str, Any]]:
    """The reference posts, with their images as paths."""
    root = data_set("sites")
    with (root / "posts.jsonl").open(encoding="utf-8") as lines:
        posts = list(map(json.loads, lines))
    return [post | {"images": [root / post["site"] / i for i in post["images"]]} for post in posts]


def write_posts(table: Path, posts: list[dict[str, Any]]) -> Path:
    """Some of those, as JSON lines for `tuwen import`."""
    rows = (
        {"url": f"{p['site']}/{p['page']}", "title": p["title"], "text": p["text"]}
        | {"image": list(map(str, p["images"]))}
        for p in posts
    )
    table.write_text("\n".join(map(json.dumps, rows)))
    return table


def site_images() -> list[Path]:
    return sorted({path for post in site_posts() for path in post["images"]})


@contextmanager
def served_sites() -> Iterator[list[str]]:
    """Their URLs, on loopback."""
    with ExitStack() as stack:
        sites = sorted({post["site"] for post in site_posts()})
        # The ports are fixed, since they are part of the posts' ids.
        served = (serving(data_set("sites") / site, port) for port, site in enumerate(sites, 18801))
        yield list(map(stack.enter_context, served))
