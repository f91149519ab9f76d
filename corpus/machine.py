"""What this machine offers: cores, and folders for files that can always be made again."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

SCRATCH = "tuwen-scratch-"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_8_bit_products() -> bool:
    """Without VNNI, multiplying in 8 bits is no faster than in fp32, and its sums overflow."""
    return "vnni" in Path("/proc/cpuinfo").read_text()


def cache_folder(name: str) -> Path:
    folder = platformdirs.user_cache_path("tuwen") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. One that a killed process has left is deleted by the next."""
    for left in Path(tempfile.gettempdir()).glob(f"{SCRATCH}*"):
        with suppress(OSError):  # it is in use, or another user's
            if time.time() - left.stat().st_mtime > 5:  # a new one may not be locked yet
                with _locked(left):
                    shutil.rmtree(left)
    with tempfile.TemporaryDirectory(prefix=SCRATCH) as name, _locked(Path(name)):
        yield Path(name)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
