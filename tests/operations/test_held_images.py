"""A drawn student list, through real OCR. Every number is made up."""

import json
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image, ImageDraw, ImageFont

from corpus.digests import sha256
from corpus.errors import InputError
from corpus.garbage import collect_garbage
from corpus.marks import Marks
from corpus.settings import load_settings
from corpus.verification import verify
from corpus.workspace import Workspace
from modeling.pairs import Splits
from retrieval.upkeep import roll_back
from tests.operations.test_dry_run import assert_comes_true, planned
from tests.parts import (
    backfill,
    captioned,
    changed,
    copy_of,
    encode,
    files_holding,
    run_steps,
    searchable,
    tuwen,
    tuwen_json,
    write_table,
)
from tuwen.export import post_records
from tuwen.export_shards import Choice, export_shards
from tuwen.forget import forget
from tuwen.held import release
from tuwen.status import read_status

ID, MOBILE, IN_TEXT = "110101199003070011", "13800138000", "13900139000"
PIECES = (ID, MOBILE, IN_TEXT, "1101051988", "12310029")
URL = "http://s/list"


def student_list():
    image = Image.new("RGB", (800, 200), "white")
    cells = [("Zhang San", 20, 30), (ID, 200, 30), (MOBILE, 580, 30)]
    cells += [("Li Si", 20, 120), ("1101051988", 200, 120), ("12310029", 480, 120)]
    for text, *place in cells:
        ImageDraw.Draw(image).text(place, text, "black", ImageFont.load_default(28))
    return encode(image)


LIST = sha256(student_list())


def tables(folder):
    (folder / "list.png").write_bytes(student_list())
    row = {"image": "list.png", "text": f"录取名单，电话{IN_TEXT}", "url": URL}
    return [write_table(folder / "a.csv", [row]), write_table(folder / "b.csv", captioned([1, 2]))]


@pytest.fixture(scope="module")
def built(tmp_path_factory, tiny_flags, ocr_folder):
    """Its rollback target is from before OCR was on, and so has the list."""
    folder = tmp_path_factory.mktemp("held")
    flags = [*tiny_flags, "ocr.enabled=true", f"ocr.model_dir={ocr_folder}"]
    workspace, settings = Workspace(str(folder / "workspace")), load_settings(flags=flags)
    first, second = tables(folder)
    run_steps(workspace, settings, [first], ["import_"])
    run_steps(workspace, changed(settings, "ocr", enabled=False), [second])
    unread = SimpleNamespace(
        exported=exported(workspace),
        found=found(workspace, settings),
        plan=planned(workspace, settings),
    )
    run_steps(workspace, settings, names=["prepare"])
    unindexed = found(workspace, settings), read_status(workspace, settings).indexed_images
    run_steps(workspace, settings)
    return SimpleNamespace(
        location=workspace.location,
        flags=flags,
        settings=settings,
        unread=unread,
        unindexed=unindexed,
    )


@pytest.fixture
def workspace(built, tmp_path):
    return copy_of(built, tmp_path / "workspace")


@pytest.fixture
def settings(built):
    return built.settings


def found(workspace, settings):
    hits = [*searchable(workspace, settings), *searchable(workspace, settings, "images")]
    return {hit.sha256: hit.ocr for hit in hits if hit.sha256}


def exported(workspace):
    records = post_records(workspace, workspace.snapshot())
    return {image["sha256"] for record in records for image in record["images"]}


def samples(paths):
    for path in paths:
        with tarfile.open(path) as tar:
            yield from (json.load(tar.extractfile(m)) for m in tar if m.name.endswith(".json"))


def ocr_files(workspace):
    return {path for path in Path(workspace.location, "ocr").rglob("*") if path.is_file()}


def test_an_image_is_held_from_the_moment_that_ocr_has_read_it(built):
    assert LIST in built.unread.exported & built.unread.found.keys()
    assert built.unread.plan["prepare"].notes == ["OCR reads 3 of their stored images"]
    hits, indexed = built.unindexed
    assert (LIST in hits, indexed) == (False, 2)


def test_a_held_image_is_nowhere_and_its_post_is_still_found(workspace, settings, tmp_path):
    (hit,) = (hit for hit in searchable(workspace, settings) if hit.url == URL)
    assert (hit.sha256, hit.image_url, hit.excerpt) == (None, None, "录取名单，电话***********")
    status = read_status(workspace, settings)
    assert (status.images, status.indexed_images, status.indexed_posts) == (3, 2, 3)
    done = export_shards(workspace, settings, Choice(), tmp_path / "out")
    assert (done.samples, done.unprepared_posts) == (2, 0)
    others = exported(workspace)
    assert len(others) == 2 and LIST not in others
    assert found(workspace, settings).keys() == others
    for paths in (status.shards, (tmp_path / "out").glob("*.tar")):
        assert {sample["sha256"] for sample in samples(paths)} == others
    entries = Splits(workspace, workspace.snapshot().shards).entries
    assert {key for entry in entries for key in entry.images} == others
    assert files_holding(workspace, "Zhang San") != []
    assert files_holding(workspace, *PIECES) == []


def test_a_hold_outlasts_a_rollback_and_the_end_of_ocr(workspace, settings):
    with workspace.writing() as writer:
        roll_back(writer, settings.backbone)
    assert LIST not in found(workspace, settings)
    run_steps(workspace, changed(settings, "ocr", enabled=False), names=["prepare"])
    assert len(list(samples(read_status(workspace, settings).shards))) == 2


def test_the_operator_lists_reviews_releases_and_holds_again(built, workspace, settings, tmp_path):
    def command(*arguments, run=tuwen_json, **options):
        return run(*arguments, "-w", workspace.location, flags=built.flags, here=True, **options)

    (held,) = command("status")["held"]
    assert held.pop("source").endswith("a.csv") and held.pop("image_url").endswith("list.png")
    assert held == {"sha256": LIST, "url": URL, "numbers": ["mobile", "resident ID"]}
    assert f"held: {LIST[:12]} (mobile, resident ID" in command("status", run=tuwen).stdout
    (file,) = command("review", "--to", tmp_path / "review")["files"]
    assert Image.open(file).size == (800, 200)

    cached, shards = ocr_files(workspace), workspace.shards.committed()
    assert command("release", LIST[:6].upper()) == {
        "images": [LIST],
        "is_released": True,
        "is_indexed": True,
    }
    assert (ocr_files(workspace), len(workspace.shards.committed() - shards)) == (cached, 1)
    writing = found(workspace, settings)[LIST]
    assert "Zhang San" in writing and not any(map(str.isdigit, writing))
    assert LIST in exported(workspace)
    assert files_holding(workspace, *PIECES) == []

    release(workspace, settings, [LIST], undo=True)
    assert LIST not in {*found(workspace, settings), *exported(workspace)}
    with pytest.raises(InputError, match="is not one held image"):
        release(workspace, settings, [next(iter(exported(workspace)))])


def test_a_release_outlasts_rollback_compaction_forgetting_and_gc(workspace, settings, tmp_path):
    release(workspace, settings, [LIST])
    assert not any(step.made for step in planned(workspace, settings).values())
    with workspace.writing() as writer:
        roll_back(writer, settings.backbone)
    for number in range(6):
        table = write_table(tmp_path / f"{number}.csv", [{"text": f"通知{number}"}])
        run_steps(workspace, settings, [table], ["import_"])
    cached = ocr_files(workspace)
    run_steps(workspace, settings)
    assert (len(workspace.snapshot().batches), ocr_files(workspace)) == (1, cached)
    forget(workspace, settings, Marks.naming(phrases=["通知3"]), None)
    with workspace.writing() as writer:
        collect_garbage(writer)
    assert "Zhang San" in found(workspace, settings)[LIST]
    status = read_status(workspace, settings)
    assert (status.held, [image.sha256 for image in status.released]) == ([], [LIST])
    assert verify(workspace).damaged == []


def test_switching_privacy_off_and_on_redoes_only_that_image(workspace, settings, tmp_path):
    def rerun(settings):
        steps = planned(workspace, settings)
        assert (steps["prepare"].made, steps["train"].made) == (1, 0)
        assert_comes_true(steps, workspace, lambda: run_steps(workspace, settings))

    cached, let_in = ocr_files(workspace), changed(settings, "privacy", hold_images=False)
    assert read_status(workspace, let_in).stale == [
        "privacy.hold_images changed from True to False"
    ]
    rerun(let_in)
    assert "*" * 18 in found(workspace, settings)[LIST]
    assert ocr_files(workspace) == cached

    unmasked = changed(let_in, "privacy", mask=False)
    rerun(unmasked)
    assert ID in found(workspace, settings)[LIST]
    run_steps(workspace, unmasked, [write_table(tmp_path / "c.csv", [{"text": IN_TEXT}])])
    run_steps(workspace, changed(unmasked, "train", seed=1))  # a rollback target with the numbers

    run_steps(workspace, let_in, names=["prepare", "embed", "index"])
    assert (files_holding(workspace, *PIECES), ocr_files(workspace)) == ([], cached)
    assert "*" * 18 in found(workspace, settings)[LIST]
    assert "*" * 11 in {hit.excerpt for hit in searchable(workspace, settings)}
    assert read_status(workspace, settings).indexed_posts == 4


def test_posts_that_came_in_unmasked_are_masked_as_foretold(workspace, settings, tmp_path):
    table = write_table(tmp_path / "c.csv", [{"text": IN_TEXT}])
    run_steps(workspace, changed(settings, "privacy", mask=False), [table], ["import_"])
    steps = planned(workspace, settings, flow="backfill")
    assert [work.unit for step in steps.values() for work in step.units] == [
        f"{kind}/new" for kind in ("shards", "vectors", "segments", "indexes")
    ]
    assert backfill(workspace, settings).steps["prepare"].made == 1
    assert files_holding(workspace, IN_TEXT) == []
    assert "*" * 11 in {hit.excerpt for hit in searchable(workspace, settings)}
