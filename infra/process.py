"""One process of the cluster, with its log. It never outlives the process that started it."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from corpus.errors import TuwenError
from infra import keeper

START_SECONDS = 180


@dataclass
class Process:
    command: list[str]
    folder: Path
    """Its working folder. The log lies beside it."""
    environment: dict[str, str]
    lock: int
    """A descriptor that stays open until the process and all of its own have ended."""
    ready_line: str
    """What it prints once it takes work."""
    core: int | None = None
    _keeper: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _log_start: int = field(default=0, init=False)

    @property
    def log(self) -> Path:
        return self.folder.with_suffix(".log")

    @property
    def output(self) -> str:
        """Since it last started."""
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    @property
    def was_ready(self) -> bool:
        return self.ready_line in self.output

    @property
    def is_running(self) -> bool:
        return self._keeper is not None and self._keeper.poll() is None

    @property
    def family(self) -> list[psutil.Process]:
        """The running command, and then all that it has started."""
        assert self._keeper
        members: list[psutil.Process] = psutil.Process(self._keeper.pid).children(recursive=True)
        return members

    def start(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        pinning = [] if self.core is None else ["taskset", "--cpu-list", str(self.core)]
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", keeper.__file__, *pinning, *self.command],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[self.lock],
                start_new_session=True,  # Ctrl-C reaches only the owner
                umask=0o077,
            )

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.is_running and time.monotonic() < deadline and not self.was_ready:
            time.sleep(0.1)
        if not self.was_ready:
            last = "\n".join(self.output.splitlines()[-15:])
            raise TuwenError(f"{self.folder.name} did not start; {self.log} ends with:\n{last}")

    def ask_to_stop(self) -> None:
        if self._keeper and self._keeper.stdin:
            self._keeper.stdin.close()

    def stop(self) -> None:
        self.ask_to_stop()
        if self._keeper:
            self._keeper.wait()

    def kill(self) -> None:
        """With all that it has started and with no warning, as when its machine fails."""
        assert self._keeper and self._keeper.stdin
        with suppress(BrokenPipeError):
            os.write(self._keeper.stdin.fileno(), keeper.KILL)
        self.stop()

    def restart(self) -> None:
        """Kills it first, if it is running."""
        if self.is_running:
            self.kill()
        self.start()
        self.wait_until_ready()
