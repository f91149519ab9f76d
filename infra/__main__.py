"""`make cluster`: run every part until interrupted."""

import os
import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from corpus.errors import TuwenError
from corpus.settings import DEFAULT_FILE
from corpus.workspace import Workspace
from infra.cluster import WORKSPACE, Cluster

LOOK_SECONDS = 3


def main(
    folder: Annotated[Path, typer.Option(help="For its data, secrets and logs.")] = Path(
        ".cluster"
    ),
    workers: Annotated[int, typer.Option(min=1, help="Dask workers, of one thread each.")] = 2,
) -> None:
    """Run a store, Dask, Prefect and the search service on loopback."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    config = DEFAULT_FILE.resolve() if DEFAULT_FILE.exists() else None
    try:
        with suppress(KeyboardInterrupt), Cluster(folder) as cluster:
            say(f"Starting the store, Dask and Prefect; their logs are in {folder}")
            cluster.start_store()
            cluster.start_dask(workers)
            cluster.start_prefect(config=config)
            _welcome(cluster)
            _watch(cluster, config)
    except TuwenError as error:
        sys.exit(f"error: {error}")


def say(message: str) -> None:
    print(message, flush=True)


def _welcome(cluster: Cluster) -> None:
    exports = [f"export {name}={shlex.quote(value)}" for name, value in cluster.environment.items()]
    exports.append(f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"')
    file = cluster.folder / "env"
    file.write_text("\n".join(exports) + "\n")
    say(f"""
The cluster is up. Ctrl-C stops it, and its data stays. In another terminal:

    . {shlex.quote(str(file))}
    tuwen run URL_OR_PATH -w {WORKSPACE}

Prefect's page is at {cluster.environment["PREFECT_API_URL"].removesuffix("/api")}, \
and its password is $PREFECT_API_AUTH_STRING.
The search service starts once there is an index.""")


def _watch(cluster: Cluster, config: Path | None) -> None:
    """Starts again what has ended. What will not start is given up, and the rest goes on."""
    os.environ.update(cluster.environment)
    while True:
        try:
            for name, process in cluster.processes.items():
                if not process.is_running and process.was_ready:
                    say(f"{name} has ended, and is started again; see {process.log}")
                    process.restart()
            if "search" not in cluster.processes and _has_index():
                url = cluster.start_search(config)
                say(f"Search at {url}, with SEARCH_TOKEN of {cluster.folder / 'secrets'}")
        except TuwenError as error:
            say(f"error: {error}")
        time.sleep(LOOK_SECONDS)


def _has_index() -> bool:
    with suppress(TuwenError):  # there is no workspace yet
        return Workspace(WORKSPACE).snapshot().live is not None
    return False


if __name__ == "__main__":
    typer.run(main)
