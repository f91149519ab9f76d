"""The three real sites on the loopback cluster: its results after faults, and how it scales.

python -m benchmarks.cluster FOLDER same      # beside a local run
python -m benchmarks.cluster FOLDER scaling   # two one-core workers beside one
"""

import argparse
import os
import subprocess
import time
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace

from benchmarks.command import TUWEN, timed, tuwen
from benchmarks.data import served_sites, site_posts, write_posts
from corpus.cache import FEATURES, OCR
from corpus.store import Store
from infra.cluster import GPU_POOL, WORKSPACE, Cluster
from tests.faults import checks

COUNTS = ("posts", "images", "indexed_posts", "indexed_images")


def compare_with_a_local_run(folder: Path) -> None:
    with ExitStack() as stack:
        urls = stack.enter_context(served_sites())
        queries = folder / "queries.txt"
        queries.write_text("\n".join(post["title"] for post in site_posts()), "utf-8")
        tuwen("run", *urls, "-w", folder / "local")
        local = results(folder / "local", queries)
        cluster = stack.enter_context(Cluster(folder / "cluster"))
        cluster.start_store()
        cluster.start_dask()
        cluster.start_prefect([GPU_POOL])
        os.environ.update(cluster.environment)
        run_with_faults(cluster, urls)
        tuwen("run", *urls, "-w", WORKSPACE)
        remote = results(WORKSPACE, queries)
        print(f"verify: {len(tuwen('verify', '-w', WORKSPACE)['damaged'])} damaged units")
    print(f"locally {local.counts}, on the cluster {remote.counts}")
    print(f"the records are {'equal' if local.posts == remote.posts else 'UNEQUAL'}")
    unlike = list(checks.hits(SimpleNamespace(reference=local, rerun=remote)))
    print(f"{len(local.hits)} searches: {unlike or 'the same hits'}")
    pairs = (zip(local.hits[key], remote.hits[key], strict=True) for key in local.hits)
    gaps = [abs(one["score"] - other["score"]) for own in pairs for one, other in own]
    print(f"the scores of their {len(gaps)} hits differ by {max(gaps):.1e} at most")


def run_with_faults(cluster: Cluster, urls: list[str]) -> None:
    """A worker dies and the store restarts during OCR, and the driver dies during encoding."""
    command = [*TUWEN, "run", *urls, "-w", WORKSPACE]
    with subprocess.Popen(command) as driver:
        faults = (
            (OCR, 10, "a worker", cluster.processes["dask-worker-0"].restart),
            (OCR, 30, "the store", cluster.processes["store"].restart),
            (FEATURES, 10, "the driver", driver.kill),
        )
        for kind, units, victim, fault in faults:
            while sum(file.path.endswith(".json") for file in Store(WORKSPACE).walk(kind)) < units:
                if driver.poll() is not None:
                    raise SystemExit(f"the run ended before {victim} could be killed")
                time.sleep(2)
            fault()
            print(f"killed {victim} after {units} units of {kind}", flush=True)


def results(workspace: object, queries: Path) -> SimpleNamespace:
    status, hits = tuwen("status", "-w", workspace), {}
    posts = tuwen("export", "posts", "-w", workspace)["posts"]
    for find in ("images", "posts"):
        options = "--queries", queries, "--find", find, "-k", checks.HITS
        answer = tuwen("search", *options, "-w", workspace)
        hits |= {(find, result["query"]): result["hits"] for result in answer["results"]}
    counts = {name: status[name] for name in COUNTS}
    return SimpleNamespace(counts=counts, posts=sorted(posts, key=itemgetter("id")), hits=hits)


def measure_scaling(folder: Path, every: int) -> None:
    """The workers have their models loaded, as they have on every night but the first."""
    seconds: dict[int, dict[str, float]] = {2: {}, 1: {}}
    workspace, posts = f"{WORKSPACE}-{time.time_ns()}", site_posts()
    with Cluster(folder / "cluster") as cluster:
        cluster.start_store()
        cluster.start_dask(workers=2, cores=sorted(os.sched_getaffinity(0)))
        os.environ.update(cluster.environment)
        tuwen("run", write_posts(folder / "first.jsonl", posts[1:12:2]), "-w", workspace)
        tuwen("import", write_posts(folder / "posts.jsonl", posts[::every]), "-w", workspace)
        for own in seconds.values():
            for kind in (OCR, "shards", FEATURES, "vectors"):
                Store(workspace).delete_folder(kind)
            for step in ("prepare", "embed"):
                own[f"{step}, as a command"], outcome = timed(step, "-w", workspace)
                own[step] = outcome["steps"][step]["seconds"]
            cluster.processes["dask-worker-1"].stop()
        print({name: tuwen("status", "-w", workspace)[name] for name in ("posts", "images")})
    for step, one in seconds[1].items():
        two = seconds[2][step]
        print(f"{step}: {one:.1f} s with one worker, {two:.1f} s with two: {one / two:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=["same", "scaling"])
    parser.add_argument("--every", type=int, default=1, help="scale on every Nth post")
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    if given.part == "same":
        compare_with_a_local_run(given.folder)
    else:
        measure_scaling(given.folder, given.every)


if __name__ == "__main__":
    main()
