"""A seeded few of the harness's trials, and proof that its checks can fail."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.faults import checks, report, storage
from tests.faults.harness import carry_out
from tests.faults.orders import Fault, Order
from tests.faults.plan import Draw, parse_trial, plan
from tests.faults.scenarios import SCENARIOS
from tests.faults.server import Server

SEED = 102  # its moments fall within the work, not in the start-up
QUICK = {
    "prepare-workers": [("worker", "op")],
    "run": [("group", "op"), ("parent", "ms")],
    "train": [("group", "op"), ("disk", "room")],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("faults")) as started:
        yield started


@pytest.fixture(scope="module")
def results(server):
    trials = {
        name: [Draw(*fault, seed=f"{SEED} {name} {fault}") for fault in faults]
        for name, faults in QUICK.items()
    }
    return carry_out(server, trials)


@pytest.mark.parametrize("scenario", QUICK)
def test_after_a_fault_the_same_command_gives_the_same_result(results, scenario):
    own = [result for result in results if result.scenario == scenario]
    assert not any(result.problems for result in own), "\n".join(map(report.line, own))
    assert len(own) == len(QUICK[scenario])


def test_what_workers_make_is_counted_once(results):
    reference = next(item for item in results if item.kind == "worker").evidence.reference
    by_workers = [item for item in reference.command.operations if item.role == "worker"]
    assert storage.work_done(by_workers) == {"shards": 3}


def with_rerun(evidence, **changes):
    return replace(evidence, rerun=replace(evidence.rerun, **changes))


def with_hits(evidence, change):
    return with_rerun(
        evidence, hits={key: change(hits) for key, hits in evidence.rerun.hits.items()}
    )


def with_ending(evidence, **changes):
    return replace(evidence, disturbed=evidence.disturbed.model_copy(update=changes))


def swap_the_ends(hits):
    return [
        hits[-1] | {"score": hits[0]["score"]},
        *hits[1:-1],
        hits[0] | {"score": hits[-1]["score"]},
    ]


def redo_everything(evidence):
    return replace(evidence, disturbed=evidence.reference.command, rerun=evidence.reference)


def redo_a_unit(evidence):
    command = evidence.reference.command
    units = {storage.unit_of(item.path) for item in command.operations if "models/" in item.path}
    return replace(with_rerun(evidence, command=command), committed=units)


def fill_the_disk(evidence, stderr):
    fault = Fault(kind="disk", measure="room", amount=0)
    return replace(with_ending(evidence, code=1, stderr=stderr), fault=fault)


TAMPERINGS = [
    ("processes", lambda e: with_ending(e, survivors=["python"])),
    ("processes", lambda e: with_ending(e, hung=True)),
    ("message", lambda e: fill_the_disk(e, "Traceback\nNo space left on device")),
    ("message", lambda e: fill_the_disk(e, "error: something went wrong")),
    ("records", lambda e: with_rerun(e, posts=e.rerun.posts[1:])),
    ("records", lambda e: with_rerun(e, posts=[*e.rerun.posts, e.rerun.posts[0]])),
    ("records", lambda e: with_rerun(e, posts=[post | {"images": []} for post in e.rerun.posts])),
    ("status", lambda e: with_rerun(e, status=e.rerun.status | {"images": 1})),
    (
        "hits",
        lambda e: with_hits(e, lambda hits: [h | {"score": h["score"] + 0.002} for h in hits]),
    ),
    ("hits", lambda e: with_hits(e, lambda hits: hits[:-1])),
    ("hits", lambda e: with_hits(e, swap_the_ends)),
    ("remade", redo_a_unit),
    ("work", redo_everything),
    ("work", lambda e: with_rerun(e, follow_up=e.reference.command)),
    ("refetched", lambda e: with_rerun(e, sent=["/post/1"] * (checks.MAX_REFETCHED + 2))),
    (
        "files",
        lambda e: replace(
            with_rerun(e, files={"models/old.json"}), reference=replace(e.reference, files=set())
        ),
    ),
    ("forgotten", lambda e: with_rerun(e, holding=["batches/a/b.parquet"])),
]


@pytest.fixture
def evidence(results):
    return next(result.evidence for result in results if result.scenario == "train")


@pytest.mark.parametrize(("check", "tamper"), TAMPERINGS)
def test_a_tampered_result_fails(evidence, check, tamper):
    assert any(problem.startswith(f"{check}: ") for problem in checks.problems(tamper(evidence)))


def test_ties_and_rounding_pass(evidence):
    def nudge(hits):
        return [hit | {"score": hit["score"] + 0.0005} for hit in hits]

    assert checks.problems(with_hits(evidence, nudge)) == []
    tied = with_hits(evidence, lambda hits: [hit | {"score": 1} for hit in hits])
    tied = replace(tied, reference=replace(tied.reference, hits=tied.rerun.hits))
    assert checks.problems(with_hits(tied, swap_the_ends)) == []


def run_python(server, folder, program, **options):
    return server.run(Order(arguments=["-c", program], workspace=str(folder), cold=True, **options))


def test_a_hang_is_noticed(server, tmp_path):
    assert run_python(server, tmp_path, "import time; time.sleep(60)", deadline=0.2).hung


def test_an_orphan_is_noticed_even_in_another_session(server, tmp_path):
    program = "import subprocess; subprocess.Popen(['sleep', '60'], start_new_session=True)"
    assert run_python(server, tmp_path, program, grace=0.2).survivors == ["sleep 60"]


@pytest.mark.parametrize("may_mount", [True, False])
def test_the_disk_fills_and_keeps_what_fitted(server, tmp_path, may_mount):
    workspace = tmp_path / "volume" / "workspace"
    workspace.mkdir(parents=True)
    program = (
        f"import os, pathlib; os.chdir({str(workspace)!r})\n"
        "for name in 'abc':\n"
        "    pathlib.Path('.draft').write_bytes(bytes(65536))\n"
        "    os.link('.draft', name); os.remove('.draft')"
    )
    fault = Fault(kind="disk", measure="room", amount=2 * 65536)
    ending = run_python(server, workspace, program, fault=fault, may_mount=may_mount)
    assert "No space left" in ending.stderr
    assert sorted(path.name for path in workspace.glob("[!.]*")) == ["a", "b"]


def test_a_phrase_is_found_in_compressed_parquet(tmp_path):
    table = pa.table({"texts": [["abc " * 50 + "abc abd " * 50]]})
    pq.write_table(table, tmp_path / ".x.draft", compression="zstd", write_statistics=False)
    phrase = "abc abd abc abd abc"
    assert phrase.encode() not in (tmp_path / ".x.draft").read_bytes()
    assert storage.files_holding(tmp_path, phrase) == [".x.draft"]


def test_the_whole_plan_has_212_group_kills_and_40_are_of_a_plain_run():
    kills = {
        name: sum(draw.kind == "group" for draw in draws)
        for name, draws in plan(list(SCENARIOS), seed=0).items()
    }
    assert sum(kills.values()) == 212
    assert sum(count for name, count in kills.items() if name.startswith("run")) == 40


def test_a_trial_is_read_as_it_was_printed(results):
    for result in results:
        name, trial = parse_trial(result.trial)
        assert f"{name}:{trial.fault}" == result.trial
