import io
import tempfile
import wave

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.parts import stored_posts, write_table
from tests.pipelines.test_import_formats import (
    ONE,
    TWO,
    assert_reasons,
    contents,
    hub_parquet,
    run_import,
    write,
)


def sound():
    with wave.open(sink := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(1600))
    return sink.getvalue()


def video(format="mp4"):
    with av.open(sink := io.BytesIO(), "w", format) as file:
        stream = file.add_stream("mpeg4", rate=5, width=32, height=32)
        for shade in range(5):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), shade, np.uint8))
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return sink.getvalue()


@pytest.fixture
def folder(tmp_path):
    for name, data in {"1.jpg": ONE, "2.jpg": TWO, "v.mp4": video(), "s.wav": sound()}.items():
        (tmp_path / name).write_bytes(data)
    return tmp_path


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("audio,image_b,video,image", []),
        ("音频,Image B,video_path,图片", []),
        ("a,b,c,image", ["audio=a", "image_b=b", "video=c"]),
    ],
)
def test_each_kind_is_stored_as_itself(workspace, folder, site, header, columns):
    site.pages["/s"] = sound()
    table = write(folder / "t.csv", f"{header}\n{site.url}/s,1.jpg,v.mp4,1.jpg")
    assert_reasons(run_import(workspace, table, *columns))
    (post,) = stored_posts(workspace)
    assert [item.kind for item in post.media] == ["image", "video", "audio", "image_b"]
    assert contents(workspace) == [((), [ONE, video(), sound(), ONE])]
    assert run_import(workspace, table, *columns).changed == 0


def test_rows_with_one_file_in_different_columns_stay_apart(workspace, folder):
    rows = "image,image_b,text\n1.jpg,,甲\n,1.jpg,乙\n1.jpg,2.jpg,\n2.jpg,1.jpg,"
    table = write(folder / "t.csv", rows)
    assert [run_import(workspace, table).posts for _ in range(2)] == [4, 4]
    assert len(stored_posts(workspace)) == 4


def test_a_file_of_another_kind_or_a_playlist_is_set_aside(workspace, folder, site, monkeypatch):
    monkeypatch.chdir(folder)
    site.pages["/v.ts"] = video("mpegts")
    hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{site.url}/v.ts\n#EXT-X-ENDLIST\n"
    write(folder / "list.m3u8", hls)
    write(folder / "list.mp4", "ffconcat version 1.0\nfile v.mp4\n")
    (folder / "cut.mp4").write_bytes(video()[:100])
    (folder / "empty.mp4").touch()
    cases = [
        ({"video": "s.wav"}, "no video stream"),
        ({"audio": "v.mp4"}, "no audio stream"),
        ({"image_b": "v.mp4"}, "not an image"),
        *(
            ({"video": name}, "not a whole video")
            for name in ("1.jpg", "list.m3u8", "list.mp4", "cut.mp4", "empty.mp4")
        ),
    ]
    table = write_table(folder / "t.csv", [*(row for row, _ in cases), {"video": "v.mp4"}])
    assert_reasons(run_import(workspace, table), *(cause for _, cause in cases))
    assert site.paths == []


def test_parquet_may_embed_sounds(workspace, folder):
    table = {"audio": [{"bytes": sound(), "path": "gone.wav"}], "sentence": ["甲"]}
    pq.write_table(pa.table(table), folder / "t.parquet")
    run_import(workspace, folder / "t.parquet")
    assert contents(workspace) == [(("甲",), [sound()])]


def test_parquets_stored_images_are_not_put_by_again(workspace, tmp_path, monkeypatch):
    hub_parquet(tmp_path)
    (path,) = tmp_path.glob("*.parquet")
    run_import(workspace, path)
    monkeypatch.delattr(tempfile, "TemporaryFile")
    assert run_import(workspace, path, "text=").changed == 2
    assert {data for _, images in contents(workspace) for data in images} == {ONE, TWO}
