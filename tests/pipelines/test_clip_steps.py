import shutil
from dataclasses import replace

import numpy as np
import pytest
import webdataset
from PIL import Image

from corpus import batches
from corpus.cache import FEATURES, caches_in
from corpus.digests import sha256
from corpus.errors import InputError
from corpus.rewriting import batches_to_compact
from corpus.selection import Selection
from corpus.settings import load_settings
from corpus.verification import verify
from corpus.workspace import Workspace
from flows.planning import plan
from modeling.model import Aggregator
from modeling.model_unit import Fitted, commit_model, read_card, read_model
from modeling.pairs import Splits
from retrieval.request import Request
from retrieval.search import Searcher
from retrieval.upkeep import roll_back
from tests.clips import make_tiny_whisper, plain, tone, video
from tests.parts import (
    COLOURS,
    backfill,
    captioned,
    changed,
    encode,
    files_holding,
    run_steps,
    searchable,
    write_table,
)
from tuwen.export_shards import Choice, export_shards
from tuwen.forget import forget, marks_for
from tuwen.status import read_status

PITCHES = {"红": 200, "绿": 1000, "蓝": 4000}
FILMS = {name: video([plain(colour)] * 3) for name, colour in COLOURS.items()}


def films(folder):
    for name, data in FILMS.items():
        (folder / f"{name}.mp4").write_bytes(data)
    return [
        {"video": f"{name}.mp4", "text": f"film{day}", "published": f"2026-01-0{day}"}
        for day, name in enumerate(FILMS, 1)
    ]


def sounds(folder, each):
    rows = []
    for name, pitch in PITCHES.items():
        for number in range(each):
            (folder / f"{name}{number}.wav").write_bytes(tone(pitch + 3 * number))
            split = "val" if number % 2 else "train"
            rows.append(
                {"audio": f"{name}{number}.wav", "text": name, "label": name, "split": split}
            )
    return rows


def found(workspace, settings, text, **request):
    return next(Searcher(workspace, settings).by_texts([text], Request(**request)))


def cached(workspace):
    caches = caches_in(workspace.store, FEATURES)
    return {key for c in caches for name in c.units.committed() for key in c.read_unit(name)[0]}


@pytest.fixture(scope="module")
def settings(tiny_flags, tmp_path_factory):
    whisper = make_tiny_whisper(tmp_path_factory.mktemp("tiny-whisper"))
    training = [
        "min_posts=10",
        "batch_size=6",
        "hidden_size=32",
        "learning_rate=0.02",
        "dropout=0",
        "epochs=10",
    ]
    media = [f"media.audio_encoder={whisper}", "media.frames=2"]
    return load_settings(flags=[*tiny_flags, *media, *(f"train.{flag}" for flag in training)])


@pytest.fixture(scope="module")
def built(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    (folder / "empty.wav").write_bytes(tone(1)[:78])
    rows = [
        *captioned(range(3)),
        *films(folder),
        *sounds(folder, 12),
        {"audio": "empty.wav", "text": "x"},
    ]
    run_steps(Workspace(str(folder / "workspace")), settings, [write_table(folder / "t.csv", rows)])
    return folder


@pytest.fixture
def mixed(built, tmp_path):
    return Workspace(str(shutil.copytree(built / "workspace", tmp_path / "copy")))


def test_each_kind_is_found_by_itself(mixed, settings):
    status = read_status(mixed, settings)
    assert (status.indexed_images, status.indexed_other_media) == (3, {"video": 6, "audio": 36})
    assert ["empty.wav: the audio is damaged or empty" in r.reason for r in status.set_aside] == [
        True
    ]
    for find, kind, count in [
        ("images", "image", 3),
        ("videos", "video", 6),
        ("audio", "audio", 36),
    ]:
        assert [hit.kind for hit in searchable(mixed, settings, find)] == [kind] * count
    first, second, *_ = found(mixed, settings, "film3", find="videos")
    assert first.sha256 == sha256(FILMS["蓝"]) and first.url.endswith("蓝.mp4")
    threshold = (first.score + second.score) / 2
    assert found(mixed, settings, "film3", find="videos", min_score=threshold) == [first]
    assert len(found(mixed, settings, "film3", find="videos", since="2026-01-05")) == 2
    assert found(mixed, settings, "film3", find="posts")[0].sha256 == first.sha256

    searcher, yellow = Searcher(mixed, settings), encode(Image.fromarray(plain(COLOURS["黄"])))
    assert searcher.by_image(yellow, Request(find="videos"))[0].sha256 == sha256(FILMS["黄"])
    with pytest.raises(InputError, match="found by text"):
        searcher.by_image(yellow, Request(find="audio"))
    assert not verify(mixed).damaged


def test_training_finds_sounds_that_have_no_text_and_the_gate_guards_them(
    mixed, settings, tmp_path
):
    (tmp_path / "new.wav").write_bytes(data := tone(1010))
    run_steps(mixed, settings, [write_table(tmp_path / "new.csv", [{"audio": "new.wav"}])])
    scores = {
        name: next(
            h.score
            for h in found(mixed, settings, name, find="audio", k=99)
            if h.sha256 == sha256(data)
        )
        for name in PITCHES
    }
    assert max(scores, key=scores.get) == "绿"

    live, features = mixed.snapshot().live, cached(mixed)
    run_steps(mixed, changed(settings, "train", epochs=0))
    assert (mixed.snapshot().live, len(mixed.snapshot().barred)) == (live, 1)
    assert cached(mixed) == features


def test_a_models_frames_and_aggregator_outlive_storing(mixed, settings):
    unit = mixed.models[mixed.snapshot().live.model]
    card = read_card(unit)
    pairs, _ = Splits(mixed, mixed.snapshot().shards).load(card.backbone, "val", 99, "video")
    assert pairs.images.frames.shape == (len(pairs.images), 2, 24)
    model = replace(read_model(unit, kind="video"), aggregator=Aggregator(np.ones(24, np.float32)))
    commit_model(mixed.models, "new", card, {"video": Fitted(model, model, card, ())})
    read = read_model(mixed.models["new"], kind="video")
    assert (read.aggregator.attention == 1).all()
    assert (read.reference_images.frames == pairs.images.frames).all()


def test_shards_and_exports_are_webdatasets_of_one_kind_each(mixed, settings, tmp_path):
    def members(tars):
        samples = webdataset.WebDataset(list(map(str, tars)), shardshuffle=False)
        return [
            {name for name in sample if not name.startswith("__")} - {"txt", "json"}
            for sample in samples
        ]

    status, out = read_status(mixed, settings), tmp_path / "out"
    assert export_shards(mixed, settings, Choice(), out).samples == 45
    assert members(status.shards) == [{"jpg"}] * 3
    for kind, wanted in {"video": [{"00.jpg", "01.jpg"}] * 6, "audio": [{"wav"}] * 36}.items():
        assert members(status.clip_shards[kind]) == members(out.glob(f"{kind}-*.tar")) == wanted


def test_forgotten_clips_leave_the_shards_the_caches_and_the_index(mixed, built, settings):
    status = read_status(mixed, settings)
    gone = [sha256(FILMS["红"]), sha256((built / "红0.wav").read_bytes())]
    parts = {
        data
        for tars in status.clip_shards.values()
        for sample in webdataset.WebDataset(tars, shardshuffle=False)
        if any(key.encode() in sample["json"] for key in gone)
        for name, data in sample.items()
        if name.endswith(("jpg", "wav"))
    }
    before = {hit.sha256: hit.score for hit in searchable(mixed, settings, "videos")}
    assert len(cached(mixed) & set(map(sha256, parts))) == len(parts) >= 2
    urls = [str(built / "红.mp4"), str(built / "红0.wav")]
    assert forget(mixed, settings, marks_for(settings, urls, [], [], [], []), None).is_erased
    assert files_holding(mixed, *parts, *map(sha256, parts)) == []
    del before[gone[0]]
    assert {hit.sha256: hit.score for hit in searchable(mixed, settings, "videos")} == before
    assert read_status(mixed, settings).indexed_other_media == {"video": 5, "audio": 35}
    assert run_steps(mixed, settings).steps["prepare"].made == 0


def test_clips_that_come_later_are_backfilled_and_then_trained_on(workspace, settings, tmp_path):
    settings = changed(settings, "train", retrain_growth=100)
    without_encoder = changed(settings, "media", audio_encoder=str(tmp_path))
    run_steps(workspace, without_encoder, [write_table(tmp_path / "a.csv", captioned(range(3)))])
    table = write_table(tmp_path / "b.csv", films(tmp_path) + sounds(tmp_path, 1))
    run_steps(workspace, settings, [table], ["import_"])
    backfill(workspace, without_encoder)
    assert len(searchable(workspace, settings, "videos")) == 6

    (work,) = plan("run", workspace, settings, False, Selection())["train"].units
    assert work.why == "there is audio now and there is video now"
    run_steps(workspace, settings)
    assert not any(
        step.made for step in plan("run", workspace, settings, False, Selection()).values()
    )
    with pytest.raises(InputError, match=r"not trained on audio .*under train\.min_posts"):
        searchable(workspace, settings, "audio")
    assert found(workspace, settings, "绿", find="posts")[0].url.endswith("绿0.wav")
    with workspace.writing() as writer:
        roll_back(writer, settings.backbone)
    assert len(searchable(workspace, settings, "videos")) == 6
    assert read_status(workspace, changed(settings, "media", frames=3)).stale == [
        "media.frames changed from 2 to 3"
    ]


def test_videos_alone_are_indexed_from_batches_of_few_clips(
    workspace, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(batches, "MAX_CLIPS", 2)
    rows = [{"video": row["video"]} for row in films(tmp_path)]
    run_steps(workspace, settings, [write_table(tmp_path / "t.csv", rows)])
    names = workspace.snapshot().batches
    assert (len(names), batches_to_compact(workspace.batches, names, coming=7)) == (3, [])
    assert len(searchable(workspace, settings, "videos")) == 6


def test_a_class_name_makes_no_post_a_repost(workspace, settings, tmp_path):
    rows = [{**row, "split": None} for row in sounds(tmp_path, 12)]
    table = write_table(tmp_path / "t.csv", rows)
    run_steps(workspace, settings, [table], ["import_", "prepare", "train"])
    snapshot = workspace.snapshot()
    splits, card = Splits(workspace, snapshot.shards), read_card(workspace.models[snapshot.trained])
    _, held_out = splits.load(card.backbone, "val", 99, "audio")
    assert held_out.entries and not held_out.dropped


def test_neutral_is_a_judgement_only_among_judgements(workspace, settings, tmp_path):
    tables = [
        write_table(
            tmp_path / f"{name}.csv",
            [{"image": 1, "text": name + label, "label": label} for label in labels],
        )
        for name, labels in {"a": ["entailment", "neutral"], "b": ["positive", "neutral"]}.items()
    ]
    run_steps(workspace, settings, tables, ["import_", "prepare"])
    entries = Splits(workspace, workspace.snapshot().shards).entries
    assert sorted((entry.label, entry.positives, entry.group[0]) for entry in entries) == [
        ("entailment", 1, "post"),
        ("neutral", 0, "post"),
        ("neutral", 1, "class"),
        ("positive", 1, "class"),
    ]
