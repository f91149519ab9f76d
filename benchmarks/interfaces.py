"""Each feature through each interface, on made-up posts with a stand-in model: seconds and memory.

python -m benchmarks.interfaces [--posts 100 6000]
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import tuwen
from benchmarks import costs
from benchmarks.command import TUWEN
from benchmarks.costs import Cost

QUERY = "一丁七万"
STEPS = ("import", "prepare", "train", "embed", "index", "backfill", "run", "crawl")
"""`backfill` and `run` find nothing new. `crawl` takes as many pages as there are posts."""

Costs = Iterator[tuple[str, Cost]]


@dataclass(frozen=True)
class Job:
    folder: Path
    site: str

    @property
    def table(self) -> Path:
        return self.folder / "posts.csv"

    @property
    def image(self) -> Path:
        return self.folder / "0.jpg"

    def workspace(self, interface: str) -> Path:
        return self.folder / interface

    def targets(self, step: str) -> list[str]:
        return {"import": [str(self.table)], "run": [str(self.table)], "crawl": [self.site]}.get(
            step, []
        )


def command_line(job: Job) -> Costs:
    others = {
        "search by text": ["search", QUERY],
        "search by image": ["search", "--image", job.image],
        "status": ["status"],
        "evaluate": ["evaluate"],
        "verify": ["verify"],
        "export posts": ["export", "posts", "--to", job.folder / "exported.jsonl"],
        "export shards": ["export", "shards", "--to", job.folder / "exported"],
        "gc": ["gc"],
    }
    yield "--help", costs.run(*TUWEN, "--help")[0]
    for name, line in ({step: [step, *job.targets(step)] for step in STEPS} | others).items():
        yield name, costs.run(*TUWEN, *line, "-w", job.workspace("cli"))[0]


@cache
def _opened(folder: Path) -> tuwen.Workspace:
    return tuwen.Workspace(folder, progress=False)


def _call(folder: Path, method: str, *arguments: object) -> None:
    getattr(_opened(folder), method)(*arguments)


def python(job: Job) -> Costs:
    calls: dict[str, list[Any]] = {
        step: [step.replace("import", "import_"), *job.targets(step)] for step in STEPS
    }
    calls |= {"the first search": ["search", QUERY[::-1]], "search by text": ["search", QUERY]}
    calls |= {"search by image": ["search_image", job.image], "status": ["status"]}
    with ProcessPoolExecutor(1, get_context("spawn")) as script:
        pid = script.submit(os.getpid).result()
        for name, call in calls.items():
            with costs.watching(pid) as cost:
                script.submit(_call, job.workspace("python"), *call).result()
            yield name, cost


def http(job: Job) -> Costs:
    from benchmarks.serving import served

    with served(job.workspace("cli")) as server, closing(server.connect()) as connection:

        def ask(path: str, body: bytes | None = None) -> None:
            connection.request("POST" if body else "GET", path, body)
            answer = connection.getresponse()
            assert answer.read() and answer.status == 200, path

        for name, request in {
            "the first search": [f"/api/search?q={quote(QUERY[::-1])}"],
            "search by text": [f"/api/search?q={quote(QUERY)}"],
            "search by image": ["/api/search/image", job.image.read_bytes()],
            "status": ["/api/index"],
        }.items():
            yield name, costs.cost_of(server.process.pid, partial(ask, *request))


def deployments(job: Job) -> Costs:
    """From the trigger until the server has the result. `tuwen schedule` polls each second."""
    from prefect.client.orchestration import SyncPrefectClient

    from infra.cluster import Cluster
    from tests.parts import wait_until

    with Cluster(job.folder / "cluster") as cluster:
        cluster.start_prefect(pools=[])
        url, login = (cluster.environment[f"PREFECT_API_{name}"] for name in ("URL", "AUTH_STRING"))
        variables = os.environ | cluster.environment | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
        line = [*TUWEN, "schedule", "-w", job.workspace("deployed")]
        with (
            SyncPrefectClient(url, auth_string=login) as client,
            subprocess.Popen(
                line, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as scheduler,
        ):

            def served() -> dict[str, Any]:
                own = (one for one in client.read_deployments() if one.name == "deployed")
                return {one.entrypoint.split(".")[-1].rstrip("_"): one.id for one in own}

            def trigger(step: str) -> None:
                given = {"targets": job.targets(step)} if job.targets(step) else {}
                run = client.create_flow_run_from_deployment(served()[step], parameters=given)
                state = lambda: client.read_flow_run(run.id).state  # noqa: E731
                wait_until(lambda: state().is_final(), 3600, pause=0.3)
                assert state().is_completed(), state()

            try:
                wait_until(lambda: len(served()) == len(STEPS), pause=1)
                for step in STEPS:
                    yield step, costs.cost_of(scheduler.pid, partial(trigger, step))
            finally:
                scheduler.terminate()


INTERFACES = {"CLI": command_line, "Python": python, "HTTP": http, "deployment": deployments}


def main() -> None:
    from benchmarks.large_site import serving
    from benchmarks.stand_ins import append_posts, stand_in_settings

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--posts", type=int, nargs="+", default=[100, 6000])
    for posts in parser.parse_args().posts:
        with TemporaryDirectory() as folder, serving(posts) as site:
            job, rows = Job(Path(folder), site), dict[str, dict[str, Cost]]()
            append_posts(job.table, range(posts))
            for key, value in (flag.split("=") for flag in stand_in_settings(job.folder)):
                os.environ[f"TUWEN_{key.upper().replace('.', '__')}"] = value
            for interface, measure in INTERFACES.items():
                for feature, cost in measure(job):
                    rows.setdefault(feature, {})[interface] = cost
                    print(interface, feature, cost, file=sys.stderr)
        print(f"| {posts:,} posts | {' | '.join(INTERFACES)} |\n{'|---' * (len(INTERFACES) + 1)}|")
        for feature, row in rows.items():
            cells = (
                f"{row[name].seconds:.3g} s, {row[name].megabytes} MB" if name in row else ""
                for name in INTERFACES
            )
            print(f"| {feature} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
