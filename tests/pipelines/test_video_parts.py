"""What a video has besides its pictures: writing, through real OCR, and a sound track."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from corpus.digests import sha256
from corpus.errors import ModelUnavailableError
from corpus.marks import Marks
from corpus.settings import load_settings
from corpus.shards import Shard
from corpus.workspace import Workspace
from modeling.earlier import Earlier
from modeling.fine_tuned import FineTuned
from modeling.model_unit import UNTRAINED, read_card, read_model
from modeling.originals import Originals
from modeling.pairs import Splits
from modeling.weights import find_backbone
from retrieval.request import Request
from retrieval.search import Searcher
from tests.clips import make_tiny_whisper, plain, video
from tests.modeling.test_examples import PITCHES, live
from tests.parts import changed, encode, files_holding, run_steps, searchable, write_table
from tuwen.forget import forget
from tuwen.held import release, save_for_review
from tuwen.status import read_status

MOBILE = "13800138000"


def slide(line):
    image = Image.new("RGB", (320, 96), "white")
    ImageDraw.Draw(image).text((20, 30), line, "black", ImageFont.load_default(32))
    return image


def slides(*lines):
    return video([np.asarray(slide(line)) for line in lines], qmax="2")


FILMS = {
    "talk": slides("Welcome", "Welcome", "quantum lecture"),
    "match": slides("football final"),
    "blank": slides(""),
    "list": slides("Welcome", MOBILE),
}


def found(workspace, settings, text):
    return next(Searcher(workspace, settings).by_texts([text], Request(find="videos")))


@pytest.fixture(scope="module")
def reading(tiny_flags, ocr_folder):
    return load_settings(flags=[*tiny_flags, "ocr.enabled=true", f"ocr.model_dir={ocr_folder}"])


@pytest.fixture(scope="module")
def built(reading, tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    for name, data in FILMS.items():
        (folder / f"{name}.mp4").write_bytes(data)
    workspace = Workspace(str(folder / "workspace"))
    rows = [{"video": f"{name}.mp4", "text": "图片", "split": "train"} for name in FILMS]
    run_steps(workspace, reading, [write_table(folder / "films.csv", rows)])
    return workspace


@pytest.fixture
def copy(built, workspace):
    shutil.copytree(built.location, workspace.location)
    return workspace


def test_words_that_only_a_video_shows_find_it(built, reading):
    for query, name in (("quantum", "talk"), ("football", "match")):
        assert found(built, reading, query)[0].sha256 == sha256(FILMS[name])
    writing = {hit.ocr for hit in searchable(built, reading, "videos")}
    assert writing == {"Welcome\nquantum lecture", "football final", ""}


def test_fine_tuning_is_given_the_writing_of_videos(built, reading):
    shards = built.snapshot().shards
    splits = Splits(built, shards)
    pairs = splits.features(find_backbone(reading.backbone), splits.by_kind["video"], "video")
    writing = [text.body for (text,) in Originals.of(pairs, "video", built.shards, shards).writing]
    assert "football final" in writing
    assert list(map(bool, writing)) == pairs.images.has_terms.tolist()


def test_a_video_that_shows_a_personal_number_is_held_until_it_is_released(copy, reading, tmp_path):
    (held,) = read_status(copy, reading).held
    assert (held.sha256, held.numbers) == (sha256(FILMS["list"]), ("mobile",))
    assert len(save_for_review(copy, [], tmp_path / "held")) == 2
    release(copy, reading, [held.sha256])
    assert "Welcome\n" + "*" * 11 in [hit.ocr for hit in searchable(copy, reading, "videos")]
    assert files_holding(copy, MOBILE) == []


def test_a_forgotten_phrase_takes_the_video_that_shows_it(copy, reading):
    forget(copy, reading, Marks.naming(phrases=["quantum lecture"]), None)
    assert files_holding(copy, "quantum", FILMS["talk"]) == []
    assert {hit.ocr for hit in searchable(copy, reading, "videos")} == {"football final", ""}


def test_a_second_image_is_held_and_forgotten_for_its_writing(workspace, reading, tmp_path):
    files = {line: encode(slide(line)) for line in (MOBILE, "quantum lecture", "football")}
    for number, data in enumerate(files.values()):
        (tmp_path / f"{number}.png").write_bytes(data)
    rows = [{"image_b": f"{number}.png", "text": "图片"} for number in range(3)]
    run_steps(workspace, reading, [write_table(tmp_path / "b.csv", rows)], ["import_", "prepare"])
    assert [held.sha256 for held in read_status(workspace, reading).held] == [sha256(files[MOBILE])]
    forget(workspace, reading, Marks.naming(phrases=["quantum lecture"]), None)
    assert files_holding(workspace, MOBILE, "quantum", files["quantum lecture"]) == []
    (shard,) = (Shard(workspace.shards[name]) for name in workspace.snapshot().shards)
    assert shard.checksums("image_b") == [sha256(files["football"])]


def test_sound_tracks_tell_videos_apart_once_trained_and_need_whisper_only_then(
    workspace, settings, tmp_path
):
    rows = [{"video": "silent.mkv", "text": "黑", "split": "train"}]
    (tmp_path / "silent.mkv").write_bytes(video([plain(90)], "matroska"))
    for name, pitch in PITCHES.items():
        for number in range(6):
            data = video([plain(90)], "matroska", pitch=pitch + 3 * number)
            (tmp_path / f"{name}{number}.mkv").write_bytes(data)
            split = "val" if number % 3 == 0 else "train"
            rows.append(
                {"video": f"{name}{number}.mkv", "text": name, "label": name, "split": split}
            )
    (whisper := tmp_path / "whisper").mkdir()
    settings = changed(settings, "media", frames=1, audio_encoder=str(whisper))
    run_steps(workspace, settings, [write_table(tmp_path / "films.csv", rows)])
    assert read_card(live(workspace)).backbone.audio is None

    training = {"batch_size": 6, "hidden_size": 32, "learning_rate": 0.02, "dropout": 0}
    settings = changed(settings, "train", min_posts=10, epochs=20, patience=20, **training)
    with pytest.raises(ModelUnavailableError, match=r"media\.audio_encoder"):
        run_steps(workspace, settings)
    make_tiny_whisper(whisper)
    run_steps(workspace, settings)
    for name in PITCHES:
        assert f"/{name}" in found(workspace, settings, name)[0].image_url
    backbone = read_card(live(workspace)).backbone
    pairs, _ = Splits(workspace, workspace.snapshot().shards).load(backbone, "val", 99, "video")
    untrained = read_model(live(workspace), UNTRAINED, "video").project(pairs.images).vectors
    assert np.ptp(untrained, axis=0).max() < 1e-5

    onward = changed(settings, "train", start_from=live(workspace).name).train
    for audio in (backbone.audio, find_backbone(settings.backbone)):
        earlier = Earlier(
            workspace.models, backbone.model_copy(update={"audio": audio}), onward, ()
        )
        inherited = earlier.model("video", FineTuned()).aggregator.sound_weight
        assert (inherited is not None) == (audio == backbone.audio)

    run_steps(workspace, changed(settings, "media", sound_tracks=False))
    assert read_card(workspace.models[workspace.snapshot().trained]).backbone.audio is None
