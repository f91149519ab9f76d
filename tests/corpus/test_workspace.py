import errno
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile
from pathlib import Path

import psutil
import pytest

from corpus.claims import living_claims
from corpus.errors import BusyError, InputError, WorkspaceError
from corpus.lease import LEASES, lease
from corpus.store import Store
from corpus.units import Units
from corpus.workspace import Workspace, Writer


def test_the_first_put_wins(location):
    store = Store(location)
    assert store.put("a/b", b"first")
    assert not store.put("a/b", b"second")
    assert store.read("a/b") == b"first"
    assert store.read("a/b", 1, 3) == b"ir"


def test_one_of_many_racing_puts_wins_whole(tmp_path):
    store = Store(str(tmp_path))
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: store.put("x", bytes([n]) * 100_000), range(8)))
    assert won.count(True) == 1
    assert store.read("x") == bytes([won.index(True)]) * 100_000
    assert [path.name for path in tmp_path.iterdir()] == ["x"]


def test_a_link_that_the_file_system_repeats_has_won_and_one_that_it_lacks_is_explained(
    tmp_path, monkeypatch
):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    store, link = Store(str(tmp_path)), os.link
    monkeypatch.setattr(os, "link", lambda *paths: link(*paths) or link(*paths))
    assert (store.put("x", b"first"), store.put("x", b"second")) == (True, False)
    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(WorkspaceError, match="no hard links"):
        store.put("y", b"")
    assert [path.name for path in tmp_path.iterdir()] == ["x"]


def test_listing_follows_puts_and_deletes(location):
    store = Store(location)
    assert store.list("a") == []
    store.put("a/2", b"")
    store.put("a/1", b"")
    assert store.list("a") == ["1", "2"]
    store.delete("a/1")
    store.delete("a/never")
    assert store.list("a") == ["2"]
    with pytest.raises(FileNotFoundError):
        store.read("a/1")


def test_a_unit_exists_only_once_its_manifest_does(location):
    units = Units(Store(location), "things")
    units.store.put("things/one/left-by-a-crash.bin", b"half")
    assert units.committed() == set()
    assert units.commit("one", {"data.bin": b"whole", "empty.bin": b""}, {"rows": 1})
    assert not units.commit("one", {"data.bin": b"late"})
    assert units.committed() == {"one"}
    assert units["one"].read("data.bin") == b"whole"
    assert units["one"].read("empty.bin") == b""


def test_many_units_come_in_order_and_a_missing_one_is_named(location):
    units, names = Units(Store(location), "things"), [str(n) for n in range(20, 0, -1)]
    for name in names:
        units.commit(name, {"data.bin": name.encode()})
    assert [unit.name for unit in units.each(names)] == names
    assert list(units.map(lambda unit: unit.read("data.bin").decode(), names)) == names
    with pytest.raises(WorkspaceError, match="things/absent"):
        list(units.each([*names, "absent"]))


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"wrong")])
def test_a_damaged_file_is_named_and_never_used(tmp_path, damage):
    units = Units(Store(str(tmp_path)), "things")
    units.commit("one", {"data.bin": b"right"})
    path = Path(units["one"].url("data.bin"))
    damage(path)
    with pytest.raises(WorkspaceError, match=path.name):
        units["one"].read("data.bin")


def test_only_a_change_makes_a_snapshot(location):
    with Workspace(location).writing() as writer:
        writer.publish(batches=("a",))
        writer.publish(batches=("a",))
    snapshot = Workspace(location).snapshot()
    assert (snapshot.number, snapshot.batches) == (1, ("a",))


def test_a_stale_writer_cannot_publish(location):
    workspace = Workspace(location)
    with workspace.writing() as writer:
        stale = Writer(workspace, writer.owner)
        writer.publish(batches=("new",))
        with pytest.raises(WorkspaceError, match="another writer"):
            stale.publish(batches=("stale",))
    assert workspace.snapshot().batches == ("new",)


def test_a_second_writer_is_refused_until_the_first_is_done(location):
    workspace = Workspace(location)
    with (
        workspace.writing(),
        pytest.raises(WorkspaceError, match="being written"),
        workspace.writing(),
    ):
        pass
    with workspace.writing() as writer:
        assert writer.snapshot.number == 0


def test_a_killed_writer_leaves_nothing_to_clean_up(workspace):
    script = "import os, sys; from corpus.workspace import Workspace\n"
    script += "with Workspace(sys.argv[1]).writing(): os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", script, workspace.location])
    assert len(workspace.store.list("leases")) == 1
    with workspace.writing():
        pass
    assert workspace.store.list("leases") == []


def test_a_writer_in_another_container_is_refused_while_it_lives_and_outwaited_once_dead(workspace):
    with workspace.writing() as writer:
        here = json.loads(workspace.store.read(f"leases/{writer.owner}.json"))
    # It has this host's name, and a pid that is nobody's here.
    there = here | {"machine": "another", "started": 0, "seconds": 2}
    workspace.store.put(f"leases/{writer.owner}.json", json.dumps(there).encode())
    with ThreadPoolExecutor(1) as pool:
        refused = pool.submit(lambda: lease(workspace.store).__enter__())
        for renewal in takewhile(lambda _: not refused.done(), count(1)):
            workspace.store.put(f"leases/{writer.owner}.{renewal}", b"")
            time.sleep(0.05)
    assert isinstance(refused.exception(), BusyError)
    with workspace.writing():
        pass
    assert workspace.store.list("leases") == []


def test_a_lease_is_renewed_while_it_is_held(workspace):
    with lease(workspace.store, seconds=1.5):
        time.sleep(2)
        with pytest.raises(WorkspaceError), lease(workspace.store):
            pass


def test_setting_the_clock_ends_no_lease(workspace, monkeypatch):
    with lease(workspace.store) as owner:
        booted = psutil.boot_time() + 5
        monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted)
        assert [claim.owner for claim in living_claims(workspace.store, LEASES)] == [owner]


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.docx").touch()
    with pytest.raises(InputError, match="not a workspace"), Workspace(str(tmp_path)).writing():
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.docx"]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "format.json").write_text('{"tuwen_format": 2}')
    with pytest.raises(InputError, match="upgrade tuwen"):
        Workspace(str(tmp_path)).snapshot()


def test_a_moved_workspace_stays_valid(workspace, tmp_path):
    with workspace.writing() as writer:
        workspace.batches.commit("a", {"x.bin": b"1"})
        writer.publish(batches=("a",))
    moved = Workspace(str(shutil.move(workspace.location, tmp_path / "搬家 [1] 50%")))
    assert moved.batches[moved.snapshot().batches[0]].read("x.bin") == b"1"
