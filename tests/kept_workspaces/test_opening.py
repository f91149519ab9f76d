import json
import tarfile

import pytest

from corpus.ledger import Ledger
from corpus.settings import load_settings
from corpus.verification import verify
from corpus.workspace import FORMAT, LEDGERS, Workspace
from retrieval.request import Request
from retrieval.search import Searcher
from retrieval.upkeep import roll_back
from tests.kept_workspaces import FOLDER, FORGOTTEN, flags
from tests.parts import backfill, files_holding, run_steps, searchable, write_table
from tuwen.export import post_records
from tuwen.status import read_status


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_kept_workspace_opens_whole_elsewhere_and_can_be_worked_on(version, tmp_path, ocr_folder):
    with tarfile.open(FOLDER / f"format-{version}.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    workspace = Workspace(str(tmp_path / "workspace"))
    settings = load_settings(flags=flags(tmp_path, ocr_folder))
    expected = json.loads((tmp_path / "expected.json").read_text())

    assert verify(workspace).damaged == []
    assert read_status(workspace, settings).model_dump().items() >= expected["status"].items()
    posts = json.loads(json.dumps(list(post_records(workspace, workspace.snapshot()))))
    assert all(
        now.items() >= then.items() for now, then in zip(posts, expected["posts"], strict=True)
    )
    found = Searcher(workspace, settings).by_texts(list(expected["hits"]), Request(k=5))
    for hits, then in zip(found, expected["hits"].values(), strict=True):
        assert [hit.score for hit in hits] == pytest.approx(
            [hit["score"] for hit in then], abs=1e-3
        )
        assert hits[0].excerpt == then[0]["excerpt"]
    (ledger,) = map(Ledger, workspace.all_series(LEDGERS))
    assert sum(bool(entry.post and entry.validator) for entry in ledger.entries.values()) == 10

    with workspace.writing() as writer:
        assert roll_back(writer, settings.backbone).model == expected["status"]["rollback"]
    backfill(workspace, settings)
    run = run_steps(workspace, settings, [write_table(tmp_path / "t.csv", [{"text": FORGOTTEN}])])
    assert not any(tally.made for tally in run.steps.values())
    assert len(searchable(workspace, settings)) == expected["status"]["posts"]
    assert files_holding(workspace, FORGOTTEN) == []
