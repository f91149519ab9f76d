"""A cluster of plain processes on loopback, which share no disk.

with Cluster(folder) as cluster:
    cluster.start_store()
    cluster.start_dask(workers=2, cores=[0, 1])
    command = ["tuwen", "run", "-w", WORKSPACE]
    subprocess.run(command, env=os.environ | cluster.environment)
"""

import fcntl
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.request import getproxies_environment

from corpus import telemetry
from corpus.errors import TuwenError
from infra.bucket import BUCKET, create_bucket
from infra.process import Process

HERE = Path(__file__).resolve().parent
HOST = "127.0.0.1"
WORKSPACE = f"s3://{BUCKET}/workspace"
CPU_POOL, GPU_POOL = "tuwen-cpu", "tuwen-gpu"
STORE_PARTS = ("master", "volume", "filer", "s3")
NOT_INHERITED = ("AWS_", "DASK_", "PREFECT_", "WEED_", "XDG_", "CLUSTER_")
INSTALLED_WEED = HERE.parent / ".cache/seaweedfs/bin"
NO_WEED = "SeaweedFS is not installed; `make seaweedfs` installs it"
PORTS = range(20_000, 32_000)
"""Below those of outgoing connections, so that a restarted process finds its own still free."""


class Cluster:
    """Keeps its data in `folder`. Each `start_` returns once its part is ready for work."""

    def __init__(self, folder: Path, variables: Mapping[str, str] | None = None) -> None:
        """`variables` are added to the environment of every process."""
        self.folder = folder.resolve()
        self.processes: dict[str, Process] = {}
        self.environment = telemetry.SWITCHES | _proxy_bypass()
        """What a command needs in order to use the parts that have been started."""
        self.variables = dict(variables or {})
        self._ports = _free_ports(seed=str(self.folder))

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        self._lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.secrets = _kept_secrets(self.folder / "secrets")
        except BlockingIOError:
            os.close(self._lock)
            raise TuwenError(f"a cluster is already running in {self.folder}") from None
        self._pem = self.folder / "tls.pem"
        self._pem.write_text(self.secrets["TLS_PEM"])
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes.values():
            process.ask_to_stop()
        for process in self.processes.values():
            process.stop()
        os.close(self._lock)

    def start_store(self) -> None:
        """The process `store`, with the bucket of WORKSPACE."""
        if not (weed := find_weed()):
            raise TuwenError(NO_WEED)
        ports = {
            f"{part}.port{kind}": next(self._ports)
            for part in STORE_PARTS
            for kind in ("", ".grpc")
        }
        url = f"http://{HOST}:{ports['s3.port']}"
        self.environment |= {
            "AWS_ENDPOINT_URL": url,
            "AWS_ENDPOINT_URL_S3": url,
            "AWS_ACCESS_KEY_ID": self.secrets["S3_ACCESS_KEY"],
            "AWS_SECRET_ACCESS_KEY": self.secrets["S3_SECRET_KEY"],
            "AWS_SESSION_TOKEN": "",
        }
        # Behind its S3 port are others, which by default answer anyone.
        signed = ("SIGNING", "FILER_SIGNING", "FILER_SIGNING_READ")
        guards = {f"WEED_JWT_{use}_KEY": self.secrets["STORE_SIGNING_KEY"] for use in signed}
        members = [
            f"{part}_{file}" for part in (*STORE_PARTS, "client") for file in ("cert", "key")
        ]
        guards |= {f"WEED_GRPC_{name.upper()}": str(self._pem) for name in ("ca", *members)}
        options = ports | {
            "ip": HOST,
            "dir": ".",
            "master.telemetry": "false",
            "master.peers": "none",  # so it waits for no election
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 1000,
            "volume.preStopSeconds": 0,
            "filer.disableDirListing": "true",
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        self._start("store", command, "Start Seaweed S3 API Server", guards).wait_until_ready()
        create_bucket(self.environment)

    def start_dask(self, workers: int = 2, cores: Sequence[int] | None = None) -> None:
        """`dask-scheduler`, and `dask-worker-0` and so on, each on its own of `cores` if given."""
        address = f"tls://{HOST}:{next(self._ports)}"
        members = ("CA_FILE", "SCHEDULER__CERT", "WORKER__CERT", "CLIENT__CERT")
        self.environment |= {f"DASK_DISTRIBUTED__COMM__TLS__{m}": str(self._pem) for m in members}
        self.environment["TUWEN_BEAM__SCHEDULER"] = address
        own = {"DASK_CONFIG": str(HERE / "dask.yaml"), "HF_HUB_OFFLINE": "1"}
        # Its HTTP server starts even with no dashboard, and by default on every interface.
        private = ["--no-dashboard", f"--dashboard-address={HOST}:0"]
        scheduler = ["dask", "scheduler", f"--host={address}", *private]
        worker = ["dask", "worker", address, f"--host={HOST}", "--nthreads=1", *private]
        started = [self._start("dask-scheduler", scheduler, "Scheduler at:", own)]
        for number in range(workers):
            core = None if cores is None else cores[number]
            started.append(
                self._start(f"dask-worker-{number}", worker, "Registered to:", own, core)
            )
        for process in started:
            process.wait_until_ready()

    def start_prefect(
        self, pools: Sequence[str] = (CPU_POOL, GPU_POOL), config: Path | None = None
    ) -> None:
        """`prefect-server`, its deployments, and for each pool a worker that is named after it.

        Call it after the others, whose addresses the workers need. Their runs read `config`.
        """
        port, login = next(self._ports), f"tuwen:{self.secrets['PREFECT_PASSWORD']}"
        self.environment |= {
            "PREFECT_API_URL": f"http://{HOST}:{port}/api",
            "PREFECT_API_AUTH_STRING": login,
            "CLUSTER_WORKSPACE": WORKSPACE,
        }
        if GPU_POOL in pools:
            self.environment["TUWEN_TRAIN__WORK_POOL"] = GPU_POOL
        server = [
            "prefect",
            "server",
            "start",
            f"--host={HOST}",
            f"--port={port}",
            "--log-level=INFO",
        ]
        own = {
            "PREFECT_SERVER_API_AUTH_STRING": login,
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": "ui",  # by default among the installed packages
        }
        self._start("prefect-server", server, "Uvicorn running on", own).wait_until_ready()
        own = {"CLUSTER_CONFIG": str(config.resolve())} if config else {}
        deploy = [sys.executable, "-P", str(HERE / "deploy.py")]
        self._start("deploy", deploy, "Deployed", own).wait_until_ready()
        self.processes.pop("deploy").stop()
        worker = ["prefect", "worker", "start", "--limit=1", "--pool"]
        for process in [self._start(pool, [*worker, pool], "started!") for pool in pools]:
            process.wait_until_ready()

    def start_search(self, config: Path | None = None) -> str:
        """The process `search`, once WORKSPACE has an index. Returns its URL."""
        port = next(self._ports)
        command = [sys.executable, "-m", "tuwen", "serve", "-w", WORKSPACE, f"--port={port}"]
        command += [f"--config={config.resolve()}"] if config else []
        own = {"TUWEN_TOKEN": self.secrets["SEARCH_TOKEN"]}
        self._start("search", command, "Search at", own).wait_until_ready()
        return f"http://{HOST}:{port}"

    def _start(
        self,
        name: str,
        command: list[str],
        ready_line: str,
        own: Mapping[str, str] | None = None,
        core: int | None = None,
    ) -> Process:
        """With a home of its own, and none of the caller's settings for other clusters."""
        home = self.folder / name / "home"
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        environment = {
            **{
                key: value for key, value in os.environ.items() if not key.startswith(NOT_INHERITED)
            },
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "XDG_CACHE_HOME": str(home / "cache"),
            "HF_HOME": str(home / "cache/huggingface"),
            "HF_HUB_CACHE": str(home / "cache/huggingface/hub"),
            **self.environment,
            **(own or {}),
            **self.variables,
        }
        process = Process(command, home.parent, environment, self._lock, ready_line, core)
        self.processes[name] = process
        process.start()
        return process


def find_weed() -> str | None:
    return shutil.which("weed", path=f"{INSTALLED_WEED}:{os.environ['PATH']}")


def _kept_secrets(file: Path) -> dict[str, str]:
    if not file.exists():
        file.write_bytes(subprocess.check_output([HERE / "new-secrets.sh"]))
    return dict(line.split("=", 1) for line in shlex.split(file.read_text()))


def _proxy_bypass() -> dict[str, str]:
    """A proxy that is set for crawling cannot reach our loopback."""
    bypassed = getproxies_environment().get("no", "")
    return {"no_proxy": "*" if bypassed == "*" else f"{bypassed},{HOST}".lstrip(",")}


def _free_ports(seed: str) -> Iterator[int]:
    """The same ones for the same seed, where they are free, so addresses outlast a restart."""
    for port in random.Random(seed).sample(PORTS, len(PORTS)):
        with suppress(OSError):
            socket.create_server((HOST, port)).close()
            yield port
