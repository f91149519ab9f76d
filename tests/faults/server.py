"""The fork server: it loads the libraries once, and forks a warden for each command."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.faults.orders import ENDING, ORDER, Ending, Order
from tests.faults.preload import preload
from tests.faults.warden import Warden

HERE = Path(__file__).resolve().parent


class HarnessError(Exception):
    """A trial could not be carried out."""


class Server:
    def __init__(self, folder):
        self.folder = folder.resolve()
        self.backbone = self.folder / "backbone"
        self._log = self.folder / "server.log"

    def __enter__(self):
        (self.folder / "tmp").mkdir()
        (self.folder / "commands").mkdir()
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("TUWEN_", "PREFECT_API"))
        }
        own = {
            "PYTHONPATH": os.pathsep.join([str(HERE / "hook"), str(HERE.parents[1])]),
            "PREFECT_HOME": str(self.folder / "prefect"),
            "TMPDIR": str(self.folder / "tmp"),  # a killed command cannot tidy it
            "OMP_WAIT_POLICY": "PASSIVE",  # trials share the cores
        }
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, self.backbone],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=inherited | own,
                start_new_session=True,
            )
        return self

    def __exit__(self, *_):
        """A warden that loses the server ends its command."""
        self._process.stdin.close()
        self._process.wait()

    def run(self, order):
        folder = Path(tempfile.mkdtemp(dir=self.folder / "commands"))
        (folder / ORDER).write_text(order.model_dump_json(), "utf-8")
        os.write(self._process.stdin.fileno(), bytes(folder) + b"\n")
        deadline = time.monotonic() + 2 * order.deadline + 120
        while not (folder / ENDING).exists():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise HarnessError(f"the fork server does not answer:\n{self._log.read_text()}")
            time.sleep(0.01)
        answer = (folder / ENDING).read_text("utf-8")
        if answer.startswith("Traceback"):
            raise HarnessError(answer)
        return Ending.model_validate_json(answer)


def serve(backbone):
    preload(backbone)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for a warden
    with open(0, "rb", buffering=0, closefd=False) as orders:
        for line in orders:
            if not os.fork():
                try:
                    _answer(Path(os.fsdecode(line.rstrip())))
                finally:
                    os._exit(0)
    os._exit(0)


def _answer(folder):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        order = Order.model_validate_json((folder / ORDER).read_bytes())
        answer = Warden(order, folder).run().model_dump_json()
    except Exception:
        answer = traceback.format_exc()
    (folder / "draft").write_text(answer, "utf-8")
    (folder / "draft").rename(folder / ENDING)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
