import os
import pickle
import time
from dataclasses import dataclass

import psutil
import pytest
from distributed import Client, LocalCluster, Security

from corpus.crashes import noted_crashes
from corpus.errors import CrashError, InputError, TuwenError, WorkspaceError
from corpus.s3 import RefusedError
from corpus.settings import BeamSettings
from corpus.units import Units
from modeling.source import source_identity
from pipelines.isolation import _mark, attempt, mark_suspects
from pipelines.job import perform
from pipelines.runner import Runner
from pipelines.tasks import FallibleTask, Task
from tests.parts import free_port

THREADS = "OPENBLAS_NUM_THREADS"
OWN_THREADS = os.getenv(THREADS)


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
        if self.name == "is denied":
            raise WorkspaceError("cannot write") from RefusedError("denied", "AccessDenied")
        if self.name == "dies once" and self.units.store.put("died", b""):
            os.kill(os.getpid(), 9)
        time.sleep(0.2)
        if self.name != "shirks":
            self.units.commit(
                self.name, {}, {"pid": os.getpid()}, details={"threads": os.getenv(THREADS)}
            )


@dataclass(frozen=True)
class Errand(FallibleTask):
    """An input does what its name says."""

    units: Units
    pieces: tuple = ()
    is_sound: bool = True

    @property
    def target(self):
        return self.units, "+".join(self.pieces)

    def inputs(self):
        return self.pieces

    def rehearse(self, key, threads):
        is_unlucky = key == "dies twice" and any(
            self.units.store.put(f"died/{n}", b"") for n in range(2)
        )
        if is_unlucky or not self.is_sound or str(key).startswith("crashes"):
            os.kill(os.getpid(), 9)

    def run(self, threads):
        for key in self.pieces:
            self.rehearse(key, threads)
        self.units.commit(self.target[1], {}, {"pid": os.getpid()})


@pytest.fixture(scope="module")
def runner():
    with Runner(BeamSettings(workers=2)) as started:
        yield started


def chores(workspace, *names):
    with workspace.writing():
        pass
    return [Chore(Units(workspace.store, "chores"), str(name)) for name in names]


def test_work_is_shared_between_processes_that_listen_on_loopback_only(runner, workspace):
    tasks = chores(workspace, *range(12))
    runner.run("chores", tasks)
    pids = {task.units[task.name].manifest.counts["pid"] for task in tasks}
    assert len(pids - {os.getpid()}) == 2
    connections = [c for pid in (*pids, os.getpid()) for c in psutil.Process(pid).net_connections()]
    assert {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_worker_in_this_process_listens_on_loopback_only(workspace):
    with Runner(BeamSettings(workers=1)) as runner:
        runner.run("chores", tasks := chores(workspace, 1))
        connections = psutil.Process().net_connections()
    assert tasks[0].units["1"].manifest.counts["pid"] == os.getpid()
    assert {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_the_workers_limit_on_threads_is_not_left_in_this_process(runner, workspace):
    tasks = chores(workspace, 1, 2)
    runner.run("chores", tasks)
    assert tasks[0].units["1"].manifest.details["threads"] == (OWN_THREADS or "1")
    assert os.getenv(THREADS) == OWN_THREADS


def test_the_cluster_takes_no_work_without_its_key(runner, workspace):
    runner.run("chores", chores(workspace, 1, 2))
    with pytest.raises(OSError, match=r"(?i)certificate"):
        Client(runner._cluster.address, security=Security.temporary(), timeout=5)


def test_a_workers_death_is_survived(runner, workspace):
    tasks = chores(workspace, 1, "dies once", 2, 3)
    runner.run("chores", tasks)
    assert workspace.store.exists("died")
    assert len(tasks[0].units.committed()) == 4


def test_a_tasks_error_arrives_as_it_was_raised(runner, workspace):
    with pytest.raises(InputError, match=r"^no, thanks$"):
        runner.run("chores", chores(workspace, 1, "refuses"))
    with pytest.raises(WorkspaceError, match=r"^cannot write$"):
        runner.run("chores", chores(workspace, 1, "is denied"))


def test_a_unit_that_was_not_committed_is_noticed(runner, workspace):
    with pytest.raises(TuwenError, match="1 unit"):
        runner.run("chores", chores(workspace, 1, "shirks"))


def test_the_records_that_crash_a_worker_are_named_and_the_other_tasks_finish(runner, workspace):
    tasks = chores(workspace, 1, 2)
    tasks.append(Errand(tasks[0].units, ("a", "crashes", "b", "crashes too")))
    with pytest.raises(CrashError):
        runner.run("errands", tasks)
    reason = "it crashes the worker (Killed)"
    assert noted_crashes(workspace.store) == {"crashes": reason, "crashes too": reason}
    assert tasks[0].units.committed() == {"1", "2"}


def test_a_record_is_not_blamed_for_deaths_that_do_not_repeat(workspace):
    errand = Errand(Units(workspace.store, "errands"), ("dies twice",))
    _mark(errand)
    attempt(errand, 1)
    assert "dies twice" in errand.units
    assert not noted_crashes(workspace.store)


def test_no_record_is_blamed_when_a_harmless_one_dies_too(workspace):
    errand = Errand(Units(workspace.store, "errands"), ("a",), is_sound=False)
    _mark(errand)
    with pytest.raises(TuwenError, match="no one record is the cause"):
        attempt(errand, 1)
    assert not noted_crashes(workspace.store)


def test_work_during_which_a_run_died_is_done_apart_however_it_is_dealt_out(workspace):
    units = Units(workspace.store, "errands")
    _mark(Errand(units, ("a", "b")))
    tasks = [Errand(units, ("b", "c")), Errand(units, ("d",))]
    mark_suspects(tasks)
    for task in tasks:
        attempt(task, 1)
    assert [units[n].manifest.counts["pid"] == os.getpid() for n in ("b+c", "d")] == [False, True]


def test_a_worker_refuses_other_code_and_a_workspace_that_it_cannot_see(workspace):
    element = pickle.dumps(Chore(Units(workspace.store, "chores"), "1"))
    with pytest.raises(InputError, match="another version"):
        perform(element, "older")
    with pytest.raises(InputError, match="finds no workspace"):
        perform(element, source_identity())
    assert not workspace.store.list()


def test_another_runner_takes_its_options(workspace):
    tasks = chores(workspace, 1, 2)
    with Runner(BeamSettings(options="--runner=FnApiRunner --direct_num_workers=2")) as other:
        other.run("chores", tasks)
        assert tasks[0].units.committed() == {"1", "2"}
    wrong = Runner(BeamSettings(options=["--runner=Nonesuch"]))
    with pytest.raises(TuwenError, match=r"beam\.options.*Nonesuch"):
        wrong.run("chores", chores(workspace, 3))


def test_a_cluster_without_workers_is_waited_for_only_so_long(workspace, monkeypatch):
    monkeypatch.setattr("pipelines.cluster.POLL_SECONDS", 0.1)
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", **quiet) as empty,
        Runner(BeamSettings(scheduler=empty.scheduler_address, wait=0.2)) as remote,
        pytest.raises(TuwenError, match="has had no worker"),
    ):
        remote.run("chores", chores(workspace, 1))


def test_a_scheduler_that_does_not_answer_is_named(workspace, monkeypatch):
    monkeypatch.setattr("pipelines.cluster.CONNECT_SECONDS", 0.3)
    with pytest.raises(TuwenError, match=r"127\.0\.0\.1.*does not answer"):
        Runner(BeamSettings(scheduler=f"tcp://127.0.0.1:{free_port()}")).run(
            "chores", chores(workspace, 1)
        )
    with pytest.raises(InputError, match=r"beam\.scheduler"):
        Runner(BeamSettings(scheduler="http://127.0.0.1:1")).run("chores", chores(workspace, 1))
