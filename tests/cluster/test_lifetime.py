import os
import signal
import subprocess
import sys

import psutil
import pytest

from corpus.errors import TuwenError
from infra.cluster import Cluster
from infra.process import Process
from tests.parts import wait_until

# It leaves an orphan in a session of its own.
UNRULY = ["sh", "-c", "(setsid sleep 600 &); echo ready; exec sleep 600"]
OWNER = f"""
import os, sys, time
from pathlib import Path
from infra.process import Process

process = Process({UNRULY}, Path(sys.argv[1]), dict(os.environ), 0, "ready")
process.start()
process.wait_until_ready()
print(flush=True)
time.sleep(600)
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_nothing_outlives_an_owner_that_is_killed(tmp_path):
    command = [sys.executable, "-c", OWNER, tmp_path / "unruly"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        family = psutil.Process(owner.pid).children(recursive=True)
        owner.send_signal(signal.SIGKILL)
    assert len(family) == 3
    wait_until(lambda: not any(map(is_alive, family)), seconds=30)


def test_a_process_that_will_not_start_is_reported_with_its_last_words(tmp_path):
    with open(os.devnull) as lock:  # noqa: PTH123
        command = ["sh", "-c", "echo the port is taken"]
        process = Process(command, tmp_path / "server", dict(os.environ), lock.fileno(), "ready")
        process.start()
    with pytest.raises(TuwenError, match=r"server did not start.*\nthe port is taken"):
        process.wait_until_ready()


def test_a_folder_holds_one_cluster_at_a_time_and_keeps_its_own_secrets(tmp_path):
    with Cluster(tmp_path / "a") as first, Cluster(tmp_path / "b") as other:
        with pytest.raises(TuwenError, match="already running"), Cluster(tmp_path / "a"):
            pass
        assert not set(first.secrets.values()) & set(other.secrets.values())
    with Cluster(tmp_path / "a") as again:
        assert again.secrets == first.secrets
    assert (tmp_path / "a").stat().st_mode & 0o077 == 0
