import os
import time
from dataclasses import dataclass

import psutil
import pytest
from distributed import Client, Security

from corpus.errors import InputError, TuwenError
from corpus.settings import BeamSettings
from corpus.units import Units
from pipelines.runner import Runner
from pipelines.tasks import Task


@dataclass(frozen=True)
class Chore(Task):
    units: Units
    name: str

    @property
    def target(self):
        return self.units, self.name

    def run(self, threads):
        if self.name == "refuses":
            raise InputError("no, thanks")
        if self.name == "dies once" and self.units.store.put("died", b""):
            os.kill(os.getpid(), 9)
        time.sleep(0.2)
        if self.name != "shirks":
            self.units.commit(self.name, {}, {"pid": os.getpid()})


@pytest.fixture(scope="module")
def runner():
    with Runner(BeamSettings(workers=2)) as started:
        yield started


def chores(workspace, *names):
    return [Chore(Units(workspace.store, "chores"), str(name)) for name in names]


def test_work_is_shared_between_processes_that_listen_on_loopback_only(runner, workspace):
    tasks = chores(workspace, *range(12))
    runner.run("chores", tasks)
    pids = {task.units[task.name].manifest.counts["pid"] for task in tasks}
    assert len(pids - {os.getpid()}) == 2
    connections = [c for pid in (*pids, os.getpid()) for c in psutil.Process(pid).net_connections()]
    assert {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_the_cluster_takes_no_work_without_its_key(runner, workspace):
    runner.run("chores", chores(workspace, 1, 2))
    with pytest.raises(OSError, match=r"(?i)certificate"):
        Client(runner._cluster._local.scheduler_address, security=Security.temporary(), timeout=5)


def test_a_workers_death_is_survived(runner, workspace):
    tasks = chores(workspace, 1, "dies once", 2, 3)
    runner.run("chores", tasks)
    assert workspace.store.exists("died")
    assert len(tasks[0].units.committed()) == 4


def test_a_tasks_error_arrives_as_it_was_raised(runner, workspace):
    with pytest.raises(InputError, match=r"^no, thanks$"):
        runner.run("chores", chores(workspace, 1, "refuses"))


def test_a_unit_that_was_not_committed_is_noticed(runner, workspace):
    with pytest.raises(TuwenError, match="1 unit"):
        runner.run("chores", chores(workspace, 1, "shirks"))
