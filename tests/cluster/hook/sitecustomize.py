"""On the PYTHONPATH of a cluster's processes, this makes their trouble.

A process knows its machine by its home. The files in STAGE say what happens.
"""

import os
import resource
import runpy
import signal
import sys
import time
from pathlib import Path

STAGE, DRIVERS_DISK = "CLUSTER_TEST_STAGE", "CLUSTER_TEST_DRIVERS_DISK"
DEADLY_SIZE = (173, 131)


def hide(folder):
    """As if it were on another machine's disk."""
    stat = Path.stat

    def stat_unless_hidden(path, **options):
        if path.is_relative_to(folder):
            raise FileNotFoundError(2, "it is on another machine", str(path))
        return stat(path, **options)

    Path.stat = stat_unless_hidden


def trouble_images(stage, machine):
    """An image of DEADLY_SIZE ends the process. While STEP.gate exists, any image waits."""
    from PIL import Image

    open_image = Image.open

    def open_with_trouble(*arguments, **options):
        step = "encode" if "torch" in sys.modules else "shard"
        while (stage / f"{step}.gate").exists():
            (stage / f"{step}.{machine}").touch()
            time.sleep(0.05)
        image = open_image(*arguments, **options)
        if image.size == DEADLY_SIZE:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGSEGV)
        return image

    Image.open = open_with_trouble


if STAGE in os.environ:
    runpy.run_path(str(Path(__file__).parents[2] / "guard/sitecustomize.py"))
    machine = Path.home().parent.name
    if machine.startswith(("dask-worker", "tuwen-gpu")):
        hide(os.environ[DRIVERS_DISK])
    if machine.startswith("dask-worker"):
        trouble_images(Path(os.environ[STAGE]), machine)
