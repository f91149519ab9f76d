"""The transition examples, from import to search and through every operation."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import webdataset
from PIL import Image

from corpus.batches import Pack
from corpus.digests import sha256
from corpus.errors import InputError
from corpus.garbage import collect_garbage
from corpus.media import to_shard_bands
from corpus.posts import read_posts
from corpus.rasters import read_raster
from corpus.settings import load_settings
from corpus.shards import Shard
from corpus.verification import verify
from corpus.workspace import Workspace
from modeling.model_unit import CARD, read_card
from retrieval.request import Request
from retrieval.search import Searcher
from retrieval.upkeep import roll_back
from tests.modeling.test_examples import EXAMPLES, live
from tests.parts import (
    COLOURS,
    backfill,
    changed,
    encode,
    files_holding,
    run_steps,
    searchable,
    write_table,
)
from tests.rasters import tile
from tuwen.evaluate import evaluate, evaluate_table
from tuwen.export_shards import Choice, export_shards
from tuwen.forget import forget, marks_for
from tuwen.searches import search_image
from tuwen.status import read_status

SPLITS = ["train"] * 4 + ["val", "test"]
TRAIN = "min_posts=6 batch_size=6 epochs=6 input_size=32 hidden_size=32 learning_rate=0.003"


def first(label, seed):
    return tile(label, seed, 5)


def second(label, seed):
    return tile(label, seed, 1, "float32")


def stored(folder, name, data):
    (folder / name).write_bytes(data)
    return name


def table(folder, makers=(first, second), seeds=range(6), name="pairs.csv"):
    """A row has one side, and shares only its class."""
    rows = [
        {
            kind: stored(folder, f"{label}-{kind}{seed}", make(label, seed)),
            "label": f"class{label}",
            "split": SPLITS[seed % 6],
        }
        for kind, make in zip(("image", "image_b"), makers, strict=True)
        for label in range(3)
        for seed in seeds
    ]
    return write_table(folder / name, rows)


def example(name, flags):
    return load_settings(EXAMPLES / name, [*flags, *(f"train.{flag}" for flag in TRAIN.split())])


def labels(hits):
    return [int(hit.image_url.rpartition("/")[2][0]) for hit in hits]


@pytest.fixture(scope="module")
def settings(tiny_flags):
    return example("transition.toml", tiny_flags)


@pytest.fixture(scope="module")
def built(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    workspace = Workspace(str(folder / "workspace"))
    run_steps(workspace, settings, [table(folder)])
    return workspace


@pytest.fixture
def copy(built, workspace):
    shutil.copytree(built.location, workspace.location)
    return workspace


def test_each_side_finds_its_class_on_the_other_and_itself_on_its_own(built, settings):
    searcher = Searcher(built, settings)
    for label in range(3):
        forth = searcher.by_image(first(label, 99), Request(find="image_b", k=6))
        back = searcher.by_image_b(second(label, 99), Request(find="images", k=6))
        posts = searcher.by_image_b(second(label, 99), Request(find="posts", k=6))
        assert labels(forth) == labels(back) == [label] * 6
        assert ({hit.kind for hit in forth}, {hit.kind for hit in back}) == ({"image_b"}, {"image"})
        assert posts == back
    hits = searcher.by_image_b(second(1, 2), Request(find="image_b", min_score=0.9999))
    assert sha256(second(1, 2)) in [hit.sha256 for hit in hits]
    assert len(searchable(built, settings, "images")) == 18


def test_the_command_searches_without_torch(built, tiny_flags, tmp_path):
    (tmp_path / "b.tif").write_bytes(second(2, 99))
    flags = [part for flag in tiny_flags for part in ("--set", flag)]
    arguments = ["search", "--image-b", tmp_path / "b.tif", "-w", built.location, "--json", *flags]
    command = [sys.executable, "-X", "importtime", "-m", "tuwen", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "/2-image" in json.loads(done.stdout)["results"][0]["hits"][0]["image_url"]
    assert " torch\n" not in done.stderr


def test_a_query_that_cannot_be_answered_says_why(built, settings, tmp_path):
    searcher = Searcher(built, settings)
    (path := tmp_path / "a.tif").write_bytes(first(0, 0))
    with pytest.raises(
        InputError, match=r"--image-b .* 5 band\(s\), and the model's image_b has 1"
    ):
        search_image(searcher, path, Request(), is_b=True)
    with pytest.raises(InputError, match="not by text"):
        searchable(built, settings, "image_b")


def test_evaluate_reports_both_ways_beside_the_untrained_model(built, settings, tmp_path):
    found = evaluate(built, settings, tmp_path / "report.html").to_json()
    assert (found["kind"], found["posts"]) == ("image_b", 6)
    for way in ("image_to_image_b", "image_b_to_image"):
        assert found["metrics"][way]["map"] == 100 > found["untrained"][way]["map"]
        assert found["intervals"]["metrics"][way]["p1"] == [100, 100]
    assert "Image_b → image" in (tmp_path / "report.html").read_text()
    assert "## Image and image_b" in live(built).read(CARD).decode()
    given = settings.with_targets([str(table(tmp_path, seeds=range(6, 9)))])
    measured = evaluate_table(built, given)
    assert (measured.posts, measured.metrics.mean_map) == (18, 100)


def test_exported_shards_have_every_band(built, workspace, settings, tmp_path):
    export_shards(built, settings, Choice(splits=("test",)), tmp_path / "out")
    tars = list(map(str, sorted((tmp_path / "out").glob("*.tar"))))
    originals = {sha256(data): data for n in range(3) for data in (first(n, 5), second(n, 5))}
    for sample in webdataset.WebDataset(tars, shardshuffle=False).decode():
        original = read_raster(originals.pop(sample["json"]["sha256"]))
        np.testing.assert_array_equal(sample["npz"]["bands"], original, strict=True)
    assert not originals
    run_steps(workspace, settings, [tmp_path / "out"], ["import_", "prepare"])
    assert read_status(workspace, settings).other_media == {"image_b": 3}
    exported, again = (
        {
            part.sha256
            for name in one.snapshot().shards
            for _, part in Shard(one.shards[name]).bands.values()
        }
        for one in (built, workspace)
    )
    assert len(again & exported) == 6


def test_an_export_gives_back_the_two_sides_as_one_post(workspace, settings, tmp_path):
    rows = [
        {
            "image": stored(tmp_path, f"a{n}", first(n, 0)),
            "image_b": stored(tmp_path, f"b{n}", second(n, 0)),
        }
        for n in range(3)
    ]
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)], ["import_", "prepare"])
    export_shards(workspace, settings, Choice(), tmp_path / "out")
    run_steps(
        again := Workspace(str(tmp_path / "again")), settings, [tmp_path / "out"], ["import_"]
    )
    (batch,) = (again.batches[name] for name in again.snapshot().batches)
    levels = [
        [
            round(read_raster(Pack(batch).read([m.sha256])[m.sha256]).mean() / 1000)
            for m in post.media
        ]
        for post in read_posts(batch)
    ]
    assert sorted(levels) == [[5, 5], [6, 6], [7, 7]]


def test_a_backfill_adds_tiles_and_sets_aside_those_with_other_bands(copy, settings, tmp_path):
    files = {"0-new": second(0, 50), "0-odd": tile(0, 0, 2)}
    rows = [{"image_b": stored(tmp_path, *file), "label": "class0"} for file in files.items()]
    rows[0]["split"], rows[1]["split"] = "test", "train"
    run_steps(copy, settings, [write_table(tmp_path / "more.csv", rows)], ["import_"])
    assert backfill(copy, settings).steps["embed"].set_aside == 1
    status = read_status(copy, settings)
    assert (status.other_media, status.indexed_other_media) == ({"image_b": 20}, {"image_b": 19})
    (record,) = status.set_aside
    assert record.reason.endswith("0-odd: it has 2 band(s), and the model's image_b has 1")
    hits = Searcher(copy, settings).by_image(first(0, 99), Request(find="image_b", k=7))
    assert sha256(files["0-new"]) in [hit.sha256 for hit in hits]
    run_steps(copy, changed(settings, "train", epochs=1), names=["train"])
    assert read_card(copy.models[copy.snapshot().trained]).transition.training_pairs == 24


def test_a_forgotten_tile_leaves_no_trace_and_flags_the_model(copy, settings):
    gone = first(0, 0), second(0, 0)
    traces = [*gone, *(to_shard_bands(data, settings.shards)[1] for data in gone)]
    assert all(files_holding(copy, trace) for trace in traces)
    found = forget(
        copy, settings, marks_for(settings, [], list(map(sha256, gone)), [], [], []), None
    )
    assert found.flagged_models == [copy.snapshot().live.model]
    assert files_holding(copy, *traces) == []
    searcher = Searcher(copy, settings)
    for find in ("images", "image_b"):
        hits = searcher.by_image_b(second(0, 99), Request(find=find, k=99))
        assert (len(hits), labels(hits)[:5]) == (17, [0] * 5)


def test_a_run_trains_when_only_the_first_side_has_grown_or_matches_were_too_few(
    workspace, settings, tmp_path
):
    def run(name, kind, make, seeds):
        rows = [
            {kind: stored(tmp_path, f"{n}-{kind}{seed}", make(n, seed)), "label": n, "split": split}
            for n in range(3)
            for seed in seeds
            for split in [SPLITS[seed % 6]]
        ]
        run_steps(
            workspace, changed(settings, "train", epochs=1), [write_table(tmp_path / name, rows)]
        )
        return read_card(workspace.models[workspace.snapshot().trained]).transition.training_pairs

    assert run("a.csv", "image", first, range(6)) == 0
    assert run("b.csv", "image_b", second, [0, 1, 2, 3, 6, 7]) == 0
    assert run("val.csv", "image_b", second, [4]) == 30
    assert run("more.csv", "image", first, range(6, 10)) == 42


def test_a_worse_model_is_refused_and_a_rollback_undoes_its_promotion(copy, settings):
    good, untrained = copy.snapshot().live, changed(settings, "train", epochs=0)
    run_steps(copy, untrained)
    assert copy.snapshot().live == good
    run_steps(copy, untrained, names=["train", "embed", "index"], train={"promote": True})
    with pytest.raises(InputError, match=r"not trained on image_b \(no epoch beat"):
        Searcher(copy, settings).by_image_b(second(1, 99), Request())
    with copy.writing() as writer:
        roll_back(writer, settings.backbone)
        collect_garbage(writer, spare_unfinished=False)
    assert labels(Searcher(copy, settings).by_image_b(second(1, 99), Request(k=6))) == [1] * 6
    assert not verify(copy).damaged


def test_the_backbone_stands_in_for_the_network(workspace, tiny_flags, tmp_path):
    def painter(shift):
        def paint(label, seed):
            colour = np.array([*COLOURS.values()][(label + shift) % 3]) + seed % 7
            return encode(Image.new("RGB", (40 + seed, 40), tuple(colour)))

        return paint

    settings = example("transition-pretrained.toml", tiny_flags)
    settings = changed(settings, "train", epochs=20, learning_rate=0.03)
    run_steps(workspace, settings, [table(tmp_path, (painter(0), painter(1)))])
    searcher = Searcher(workspace, settings)
    for label in range(3):
        forth = searcher.by_image(painter(0)(label, 9), Request(find="image_b", k=6))
        back = searcher.by_image_b(painter(1)(label, 9), Request(k=6))
        assert labels(forth) == labels(back) == [label] * 6
