"""Run a command until it ends or standard input closes, and then end all that it has started.

The other end of that pipe closes however its owner dies, even by kill -9.
"""

import ctypes
import os
import select
import subprocess
import sys
from contextlib import suppress

import psutil

PR_SET_CHILD_SUBREAPER = 36
GRACE = 3
KILL = b"k"
"""Sent down the pipe, this allows no grace."""


def keep(command: list[str]) -> None:
    # Orphans become our children, whatever group or session they have moved to.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    while child.poll() is None and not select.select([sys.stdin], [], [], 0.2)[0]:
        pass
    if child.poll() is None and os.read(sys.stdin.fileno(), 1) != KILL:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(GRACE)
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        os.wait()


if __name__ == "__main__":
    keep(sys.argv[1:])
