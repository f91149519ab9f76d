import json
import logging
import os
import pickle
import random
import time
from pathlib import Path

import pytest
from botocore.response import StreamingBody
from urllib3.exceptions import SSLError

from corpus import bucket, outages, progress, store, units
from corpus.claims import Holding, living_claims
from corpus.digests import sha256
from corpus.errors import DamagedError, InputError, WorkspaceError
from corpus.lease import LEASES, lease
from corpus.mapping import SMALL_FILE, map_file
from corpus.store import Store
from corpus.units import Series, Units
from corpus.verification import verify
from corpus.workspace import Workspace, Writer
from modeling.checkpoints import Checkpoints
from tests.parts import Site, free_port, tuwen, wait_until
from tests.store_proxy import StoreProxy, error

SECRET = "hunter2/hunter2"
PASSING = [
    "reset",
    error(500, "InternalError"),
    error(503, "SlowDown"),
    error(409, "ConditionalRequestConflict"),
    error(409, "OperationAborted"),
    error(400, "ThrottlingException"),
    error(404, "NoSuchBucket"),
    error(403, "InvalidAccessKeyId"),
    (502, b"<html>Bad Gateway</html>"),
    (404, b"404 page not found"),
]


@pytest.fixture
def proxy(s3_bucket, monkeypatch, tmp_path):
    monkeypatch.setattr(outages, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(outages, "LONGEST_PAUSE", 0.02)
    monkeypatch.setattr(outages, "BRIEF", 0.2)
    monkeypatch.setattr(outages, "PATIENCE", 30)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    with StoreProxy(os.environ["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


@pytest.fixture
def place(proxy, s3_bucket, tmp_path):
    return f"{s3_bucket}/{tmp_path.name}"


@pytest.fixture
def remote(place):
    workspace = Workspace(place)
    with workspace.writing():
        return workspace


def commit_parts(things, count, size=100):
    parts = [random.Random(n).randbytes(size) for n in range(count)]
    things.commit("one", {"data.bin": b"".join(parts)})
    return {sha256(part): (n * size, size) for n, part in enumerate(parts)}


def test_every_operation_outlasts_every_passing_fault(proxy, remote):
    files = remote.store
    for operation, answer in [
        (lambda: files.put("a/b", b"whole"), True),
        (lambda: files.read("a/b"), b"whole"),
        (lambda: files.exists("a/b"), True),
        (lambda: files.list("a"), ["b"]),
        (lambda: [file.path for file in files.walk("a")], ["a/b"]),
        (lambda: files.delete("a/b"), None),
        (lambda: files.exists("a/b"), False),
    ]:
        left = proxy.fail(*PASSING)
        assert (operation(), left) == (answer, [])


@pytest.mark.parametrize("fault", ["cut", error(404, "NoSuchKey")])
def test_an_odd_answer_is_neither_damage_nor_absence(proxy, remote, fault):
    remote.batches.commit("one", {"data.bin": b"whole"})
    for suffix in ("one.json", ".bin"):
        left = proxy.fail(fault, having=suffix)
        assert (remote.batches["one"].read("data.bin"), left) == (b"whole", [])
    proxy.fail((200, b""), "cut")
    assert remote.batches.committed() == {"one"}


@pytest.mark.parametrize("odd_answers", range(1, 6))
def test_a_store_that_lists_nothing_while_it_starts_is_not_believed(proxy, remote, odd_answers):
    remote.batches.commit("one", {})
    empty = 200, b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
    proxy.fault = lambda _, path: (
        (empty if "list-type" in path else error(500, "InternalError"))
        if len(proxy.requests) <= odd_answers
        else None
    )
    for ask in (remote.batches.committed, lambda: "one" in remote.batches):
        proxy.requests.clear()
        assert ask()


def test_an_empty_page_of_a_listing_need_not_be_the_last(proxy, remote):
    def page(inside):
        return 200, f"<ListBucketResult>{inside}</ListBucketResult>".encode()

    key = remote.store.url("a/b").split("/", 3)[3]
    empty = page("<IsTruncated>true</IsTruncated><NextContinuationToken>0</NextContinuationToken>")
    last = page(
        f"<IsTruncated>false</IsTruncated><Contents><Key>{key}</Key><Size>1</Size></Contents>"
    )
    proxy.fault = lambda _, path: last if "continuation-token=0" in path else empty
    assert (remote.store.size("a/b"), remote.store.list("a")) == (1, ["b"])


def test_a_read_that_is_denied_is_absence_only_if_a_listing_agrees(proxy, remote):
    remote.store.put("secret", b"")
    proxy.fault = lambda _, path: None if "list-type" in path else error(403, "AccessDenied")
    with pytest.raises(FileNotFoundError):
        remote.store.read("absent")
    with pytest.raises(WorkspaceError, match="AccessDenied"):
        remote.store.read("secret")


def test_a_deletion_carries_an_md5_and_heeds_each_keys_error(proxy, remote):
    def per_key(code):
        return 200, b"<DeleteResult>" + error(200, code)[1] + b"</DeleteResult>"

    left = proxy.fail(*map(per_key, ["ServiceUnavailable", "InternalError", "NoSuchKey"]))
    remote.store.delete("a")
    assert (left, len(proxy.last_headers["Content-MD5"])) == ([], 24)
    proxy.fail(per_key("AccessDenied"))
    with pytest.raises(WorkspaceError, match="AccessDenied"):
        remote.store.delete("a")


def test_tls_that_fails_within_a_body_is_outlasted(remote, monkeypatch):
    remote.store.put("a", b"whole")
    read = StreamingBody.read

    def fail_once(_):
        monkeypatch.setattr(StreamingBody, "read", read)
        raise SSLError("decryption failed or bad record mac")

    monkeypatch.setattr(StreamingBody, "read", fail_once)
    assert remote.store.read("a") == b"whole"


def test_an_outage_is_noted_once_and_ends_in_an_error_that_deletes_nothing(
    proxy, remote, monkeypatch
):
    Series(remote.store, "checkpoints/m").append({})
    monkeypatch.setattr(outages, "PATIENCE", 0.5)
    monkeypatch.setattr(outages, "NOTED_AFTER", 0)
    proxy.fault = lambda _, path: error(500, "InternalError") if "1.json" in path else None
    notes, watcher = [], progress.Watcher()
    watcher.note = notes.append
    with progress.watched_by(watcher), pytest.raises(WorkspaceError, match="InternalError") as info:
        Checkpoints(remote.store, "m").newest()
    assert not isinstance(info.value, DamagedError)
    assert len(notes) == 1
    assert Series(remote.store, "checkpoints/m").names() == ["0000000001"]


def test_the_aws_setting_limits_the_attempts(proxy, place, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "3")
    files = Store(place, for_task=True)
    left = proxy.fail(*["reset"] * 5)
    with pytest.raises(WorkspaceError, match="broke off"):
        files.list()
    assert len(left) == 2


def test_a_put_whose_answer_is_lost_has_won_only_if_the_object_is_its_own(proxy, remote):
    with remote.writing() as writer:
        left = proxy.fail("lost", method="PUT", having="snapshots")
        writer.publish(batches=("a",))
    assert (remote.snapshot().batches, left) == (("a",), [])
    assert remote.store.put("taken", b"same")
    proxy.fail("lost", method="PUT")
    assert not remote.store.put("taken", b"same")


def test_a_large_object_is_put_whole_and_only_if_absent(proxy, remote, monkeypatch):
    monkeypatch.setattr(bucket, "LARGEST_PUT", 5 << 20)
    monkeypatch.setattr(bucket, "PART", 5 << 20)
    data = random.Random(0).randbytes(SMALL_FILE + 1)
    proxy.fail(error(403, "AccessDenied"), having="partNumber=2")
    with pytest.raises(WorkspaceError, match="AccessDenied"):
        remote.store.put("large", data)
    assert not remote.store.exists("large")
    left = proxy.fail("lost", method="POST", having="uploadId")
    assert (remote.store.put("large", data), left) == (True, [])
    assert not remote.store.put("large", data[::-1])
    assert remote.store.read("large") == data
    remote.segments.commit("one", {"rows.arrow": data})
    assert map_file(remote.segments["one"], "rows.arrow")[:] == data


def test_a_store_that_ignores_the_condition_is_refused(proxy, place):
    proxy.fault = lambda *_: "unconditional"
    with pytest.raises(InputError, match="If-None-Match"), Workspace(place).writing():
        pass


@pytest.mark.parametrize(
    ("fault", "kind", "cause"),
    [
        (error(404, "NoSuchBucket"), InputError, "create the bucket"),
        (error(403, "InvalidAccessKeyId"), InputError, "AWS_ACCESS_KEY_ID"),
        (error(403, "SignatureDoesNotMatch"), InputError, "AWS_SECRET_ACCESS_KEY"),
        ((200, b"<html>It works</html>"), WorkspaceError, "not answer as S3.*AWS_ENDPOINT_URL"),
        ("reset", WorkspaceError, "AWS_ENDPOINT_URL"),
    ],
)
def test_a_wrong_setting_is_named_at_the_start(proxy, place, fault, kind, cause):
    proxy.fault = lambda *_: fault
    with pytest.raises(kind, match=cause):
        Workspace(place).snapshot()


def test_a_worker_that_starts_in_an_outage_waits(proxy, place):
    ends = time.monotonic() + 4 * outages.BRIEF
    proxy.fault = lambda *_: "reset" if time.monotonic() < ends else None
    assert pickle.loads(pickle.dumps(Store(place))).list() == []


def test_credentials_come_from_a_profile_or_a_containers_role(place, monkeypatch, caplog):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(InputError, match="AWS_EC2_METADATA_DISABLED=false"):
        Store(place).list()
    role = {"AccessKeyId": "a", "SecretAccessKey": SECRET, "Token": SECRET}
    with Site() as agent, caplog.at_level(logging.DEBUG):
        agent.pages["/"] = json.dumps(role | {"Expiration": "2100-01-01T00:00:00Z"})
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{agent.url}/")
        assert Store(place).put("a", b"")
        assert agent.paths == ["/"]
    assert SECRET not in caplog.text
    Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]).write_text(
        "[lab]\naws_access_key_id = a\naws_secret_access_key = b\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert Store(place).list() == ["a"]


@pytest.mark.parametrize(
    ("location", "variables"),
    [
        (f"s3://key:{SECRET}@tuwen-tests/a", {}),
        (f"s3://tuwen-tests/a?secret={SECRET}", {}),
        (f"s3a://key:{SECRET}@tuwen-tests/a", {}),
        ("s3://tuwen-tests/a", {"AWS_ENDPOINT_URL": "http://key:hunter2@127.0.0.1:{}"}),
        ("s3://tuwen-tests/a", {"AWS_ENDPOINT_URL": f"http://key:{SECRET}@127.0.0.1:{{}}"}),
        ("s3://tuwen-tests/a", {"AWS_SESSION_TOKEN": f"{SECRET}\n"}),
    ],
)
def test_a_misplaced_secret_is_refused_and_not_repeated(proxy, location, variables):
    variables = {name: value.format(free_port()) for name, value in variables.items()}
    done = tuwen("status", "-w", location, "--json", code=2, env=variables)
    assert "hunter2" not in done.stdout + done.stderr


def test_credentials_that_may_only_read_are_enough_to_read(proxy, remote):
    proxy.fault = lambda method, _: None if method == "GET" else error(403, "AccessDenied")
    assert verify(remote).damaged == []


def test_a_writer_keeps_its_lease_through_a_longer_outage(proxy, remote, monkeypatch):
    monkeypatch.setattr(outages, "NOTED_AFTER", 0)
    with lease(remote.store, seconds=2) as owner:
        writer, ends = Writer(remote, owner), time.monotonic() + 3.5
        proxy.fault = lambda *_: "reset" if time.monotonic() < ends else None
        writer.confirm()
        wait_until(lambda: [c.owner for c in living_claims(remote.store, LEASES)] == [owner], 30)


def test_a_writer_does_not_end_its_own_claim_when_the_store_was_slow(proxy, remote):
    proxy.seconds_ahead = 100
    with remote.writing() as writer:
        writer.confirm()


def test_a_lapsed_lease_is_lost_only_to_another_writer(proxy, remote):
    with remote.writing() as writer:
        proxy.seconds_ahead = 100
        assert living_claims(remote.store, LEASES) == []
        writer.confirm()
        with remote.writing(), pytest.raises(WorkspaceError, match="took over"):
            writer.confirm()


def test_this_hosts_clock_ends_no_claim(remote, monkeypatch):
    with Holding(remote.store, LEASES), monkeypatch.context() as patch:
        ahead = type("Clock", (), {"time": lambda: time.time() + 600, "monotonic": time.monotonic})
        for module in ("corpus.s3", "corpus.folder"):
            patch.setattr(f"{module}.time", ahead)
        patch.setenv("AWS_SDK_UA_APP_ID", "another-connection")
        assert len(living_claims(Store(remote.location), LEASES)) == 1


@pytest.mark.parametrize("for_task", [False, True])
def test_reading_part_after_part_costs_a_few_requests(proxy, remote, for_task):
    places = commit_parts(remote.shards, 200)
    workspace = pickle.loads(pickle.dumps(remote)) if for_task else remote
    with remote.reading():
        proxy.requests.clear()
        for key, place in places.items():
            assert sha256(workspace.shards["one"].read_parts("data.bin", {key: place})[key]) == key
        assert len(proxy.requests) <= 10


def test_a_copy_hides_neither_damage_nor_a_units_replacement(remote):
    other = Store(remote.location)
    with remote.writing():
        remote.shards.commit("one", {"data.bin": b"first"})
        assert remote.shards["one"].read("data.bin") == b"first"
        other.delete_folder("shards/one")
        assert [damage.unit for damage in verify(remote).damaged] == ["shards/one"]
        remote.shards.delete("one")
        remote.shards.commit("one", {"data.bin": b"second"})
        assert remote.shards["one"].read("data.bin") == b"second"
    Units(other, "shards").delete("one")
    with pytest.raises(DamagedError):
        remote.shards["one"]


def test_any_parts_are_read_right_however_they_are_grouped(location, monkeypatch):
    monkeypatch.setattr(units, "LONGEST_GAP", 250)
    monkeypatch.setattr(store, "PIECE", 333)
    things, chance = Units(Store(location), "things"), random.Random(0)
    places = commit_parts(things, 30) | {sha256(b""): (70, 0)}
    with things.store.spooling():
        for count in range(len(places)):
            chosen = dict(chance.sample(sorted(places.items()), count))
            parts = things["one"].read_parts("data.bin", chosen)
            assert list(map(sha256, parts.values())) == list(chosen)


def test_many_files_are_deleted_in_one_request(proxy, remote):
    series = remote.series("journals", "site")
    for number in range(10):
        series.append({"data.bin": bytes(number)})
    proxy.requests.clear()
    series.clear()
    assert len(proxy.requests) == 4
    assert list(remote.store.walk("journals")) == []
