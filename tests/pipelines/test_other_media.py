from corpus.batches import Pack
from corpus.cache import OCR, caches_in
from corpus.digests import sha256
from corpus.records import Media, Post
from corpus.rewriting import write_batches
from modeling.retraining import corpus_size
from tests.parts import changed, files_holding, picture, run_steps, searchable
from tuwen.export import post_records, write_file
from tuwen.export_shards import Choice, export_shards
from tuwen.forget import forget, marks_for
from tuwen.status import read_status

FILES = {"a.jpg": picture(1), "b.jpg": picture(2), "v.mp4": b"a whole film", "s.wav": b"a sound"}


def media(name, kind):
    return Media(sha256(FILES[name]), name, kind)


def test_undecodable_clips_and_second_images_are_kept_and_exported_but_not_taken_for_images(
    workspace, settings, tmp_path, ocr_folder
):
    settings = changed(settings, "ocr", enabled=True, model_dir=ocr_folder)
    image, video = media("a.jpg", "image"), media("v.mp4", "video")
    posts = [
        Post("s", "http://s/1", texts=("图片",), media=(video, image, media("b.jpg", "image_b"))),
        Post("s", "http://s/2", texts=("素描",), media=(media("a.jpg", "image_b"),)),
        Post("s", texts=("声音",), media=(media("s.wav", "audio"),)),
        Post("s", media=(video,)),
    ]
    stored = {sha256(data): data for data in FILES.values()}
    with workspace.writing() as writer:
        names = write_batches(workspace.batches, ((post, stored) for post in posts), ())
        writer.publish(batches=tuple(names))
    run_steps(workspace, settings)

    status = read_status(workspace, settings)
    assert (status.images, status.indexed_images, len(status.set_aside)) == (1, 1, 3)
    assert status.other_media == {"audio": 1, "image_b": 2, "video": 1}
    assert corpus_size(workspace.shards, workspace.snapshot().shards).pairs == 5
    (cache,) = caches_in(workspace.store, OCR)
    assert cache.locate(stored).keys() == stored.keys() - {sha256(FILES["s.wav"])}
    assert {(hit.url, hit.sha256) for hit in searchable(workspace, settings)} == {
        ("http://s/1", image.sha256),
        ("http://s/2", None),
        ("s.wav", None),
    }
    records = {record["url"]: record for record in post_records(workspace, workspace.snapshot())}
    assert records["http://s/1"]["images"] == [{"url": "a.jpg", "sha256": image.sha256}]
    assert records["http://s/1"]["other_media"] == [vars(item) for item in posts[0].media[::2]]
    assert write_file(records.values(), tmp_path / "posts.parquet") == 3
    done = export_shards(workspace, settings, Choice(), tmp_path / "out")
    assert (done.samples, done.unprepared_posts) == (3, 0)

    (tmp_path / "v.mp4").write_bytes(FILES["v.mp4"])
    forget(
        workspace, settings, marks_for(settings, [], [str(tmp_path / "v.mp4")], [], [], []), None
    )
    assert files_holding(workspace, FILES["v.mp4"]) == []
    (batch,) = workspace.snapshot().batches
    assert Pack(workspace.batches[batch]).places.keys() == stored.keys() - {video.sha256}
    assert len(searchable(workspace, settings)) == 3
