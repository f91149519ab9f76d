import base64
import json
import shutil
import tarfile
import tracemalloc
from datetime import date, datetime
from zipfile import ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus.batches import BatchWriter, Pack
from corpus.digests import sha256
from corpus.errors import InputError
from corpus.marks import Marks
from corpus.settings import Settings, load_settings
from corpus.shard_writer import add_member
from corpus.takedowns import order_takedown
from corpus.workspace import Workspace
from pipelines.importing.step import Import, import_sources
from tests.parts import checksums, picture, run_steps, stored_posts, tuwen_json, write_table
from tuwen.export import post_records, write_file
from tuwen.export_shards import Choice, export_shards

ONE, TWO = picture(1), picture(2)
PAIRS = [(("乙",), [TWO]), (("甲", "甲二"), [ONE])]


def run_import(workspace, path, *columns, encoding=None):
    sources = Settings().with_targets([str(path)], encoding, columns=columns).sources
    with workspace.writing() as writer:
        return import_sources(writer, sources).reports[0]


def contents(workspace):
    """With the bytes that were stored."""
    packs = [Pack(workspace.batches[name]) for name in workspace.snapshot().batches]
    stored = {key: data for pack in packs for key, data in pack.read(pack.places).items()}
    return sorted((p.texts, [stored[m.sha256] for m in p.media]) for p in stored_posts(workspace))


def assert_reasons(report, *causes):
    assert report.error is None
    for cause, record in zip(causes, report.set_aside, strict=True):
        assert cause in record.reason


def write(path, text, encoding="utf-8"):
    path.write_text(text, encoding)
    return path


def write_book(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def write_tar(path, members):
    with tarfile.open(path, "w") as tar:
        for name, data in members.items():
            add_member(tar, name, data if isinstance(data, bytes) else data.encode())
    return path


def hub_parquet(folder):
    images = [{"bytes": ONE, "path": "gone.jpg"}, {"bytes": TWO, "path": None}]
    table = pa.table({"image": images, "caption": [["甲", "甲二"], ["乙"]], "label": [1, -1]})
    info = {"info": {"features": {"label": {"names": ["猫", "狗"], "_type": "ClassLabel"}}}}
    table = table.replace_schema_metadata({"huggingface": json.dumps(info)})
    pq.write_table(table, folder / "validation-00000-of-00001.parquet")


def img2dataset(folder):
    for shard, samples in enumerate([[(ONE, "甲"), (TWO, "乙")], [(ONE, "甲二")]]):
        members = {}
        for key, (data, text) in enumerate(samples):
            fields = {"url": f"http://s/{sha256(data)}", "caption": text, "sha256": "ab" * key}
            members |= {f"{key}.jpg": data, f"{key}.json": json.dumps(fields), f"{key}.txt": text}
        write_tar(folder / f"{shard:05}.tar", members)
        pq.write_table(pa.table({"caption": ["下载失败"]}), folder / f"{shard:05}.parquet")
        write(folder / f"{shard:05}_stats.json", "{}")


def chinese_clip(folder, more_images=b"", more_texts=()):
    lines = b"7\t%b\r\n8\t%b\n" % (base64.b64encode(ONE), base64.urlsafe_b64encode(TWO).strip(b"="))
    (folder / "valid_imgs.tsv").write_bytes(lines + more_images)
    texts = [("甲", [7]), ("乙", ["8"]), ("甲二", [7]), *more_texts]
    records = ({"text_id": n, "text": t, "image_ids": ids} for n, (t, ids) in enumerate(texts))
    write(folder / "valid_texts.jsonl", "\n".join(map(json.dumps, records)))


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "packed").mkdir()
    return tmp_path / "packed"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data" / "img").mkdir(parents=True)
    (tmp_path / "data" / "img" / "1.jpg").write_bytes(ONE)
    (tmp_path / "data" / "img" / "2.jpg").write_bytes(TWO)
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("File Name,caption_1,caption_2,other", []),
        ("图片,,,\n图片,正文,描述,其他", []),
        ("image,text,text,caption", []),
        ("image,caption1,caption2,name", []),
        ("甲列,乙列,丙列,text", ["image=甲列", "text=乙列", "Text=丙列"]),
        ("file_name,caption 1,caption 2,filepath", ["image=FILE_NAME"]),
        ("image,text,text,date", ["published="]),
    ],
)
def test_columns_are_found_by_synonym_or_mapping(workspace, folder, header, columns):
    table = write(folder / "t.csv", f"{header}\nimg/1.jpg,甲,甲二,x\nimg/2.jpg,乙,,y")
    assert_reasons(run_import(workspace, table, *columns))
    assert contents(workspace) == PAIRS


def test_a_chinese_table_gives_every_field(workspace, folder):
    table = "标题,作者,发布时间,链接,类别,划分\n题,林,2026年1月2日,http://s/p,讲座,验证集"
    run_import(workspace, write(folder / "t.csv", table))
    (p,) = stored_posts(workspace)
    assert (p.title, p.author, p.url, p.label, p.split) == ("题", "林", "http://s/p", "讲座", "val")
    assert p.published == date(2026, 1, 2)


@pytest.mark.parametrize(
    ("name", "text", "columns", "cause"),
    [
        (
            "t.csv",
            "file_name,filepath\na,b",
            [],
            "--column image=file_name or --column image=filepath",
        ),
        ("t.csv", "text,日期,发布时间\na,b,c", [], "--column published=发布时间"),
        ("t.csv", "name,caption\na,b", [], "--column image=name or --column title=name"),
        ("t.csv", "text,b\na,b", ["title=c"], 'no column "c"'),
        ("t.jsonl", '{"text": "a"}', ["title=c"], 'no column "c"'),
        ("t.jsonl", '{"words": "a"}', [], "--column text=NAME"),
        ("t.xlsx", "text\na", [], "cannot be read as a workbook"),
        ("t.parquet", "text\na", [], "cannot be read as Parquet"),
        ("t.tar", "text\na", [], "not a whole, uncompressed tar"),
        ("test_imgs.tsv", "1\t" + "A" * 80, [], "needs test_texts.jsonl"),
    ],
)
def test_doubt_or_damage_stops_the_import(workspace, folder, name, text, columns, cause):
    assert cause in run_import(workspace, write(folder / name, text), *columns).error
    assert stored_posts(workspace) == []


def test_flags_add_to_the_columns_of_the_settings(tmp_path):
    toml = '[[sources]]\nname = "a"\npath = "a.csv"\ncolumns = {text = "甲", title = "乙"}'
    settings = load_settings(write(tmp_path / "tuwen.toml", toml))
    (source,) = settings.with_targets([], columns=["title=丙"]).sources
    assert source.columns == {"text": ("甲",), "title": ("丙",)}
    for flag in ("甲=text", "text"):
        with pytest.raises(InputError, match="text=NAME"):
            settings.with_targets([], columns=[flag])


def test_the_command_takes_a_mapping(workspace, folder):
    table = write(folder / "t.csv", "备注\n甲")
    plan = tuwen_json(
        "import", table, "--column", "text=备注", "--dry-run", "-w", workspace.location
    )
    assert "1 new or edited" in str(plan)


def test_a_workbook_is_read_as_excel_shows_it(workspace, folder, monkeypatch):
    notes = []
    monkeypatch.setattr("corpus.progress.note", notes.append)
    rows = [
        ["图片清单"],
        [],
        [None, "图片", "Caption", "日期", "label"],
        [None, "img\\1.jpg", "甲_x000D_\n乙", datetime(2026, 1, 2, 8), 1.0],
        [],
        [None, "img/2.jpg", 2024, 46024, 0],
        [None, None, "#N/A"],
        [None, None, "=A1"],
        [None, None, "只有年", 2026],
    ]
    book = write_book(folder / "t.xlsx", 封面=[["请看下页"]], 数据=rows)
    report = run_import(workspace, book)
    assert_reasons(report, "row 7: its text is the error", "row 8: its text is a formula", "row 9")
    assert {(p.texts, p.published, p.label) for p in stored_posts(workspace)} == {
        (("甲\n乙",), date(2026, 1, 2), "1"),
        (("2024",), date(2026, 1, 2), "0"),
    }
    assert 'reading sheet "数据", not "封面"' in notes[0]


def test_a_formula_gives_its_saved_result(workspace, folder):
    draft = write_book(folder / "draft.xlsx", s=[["text"], ["甲"], ["=1+1"], ["乙"]])
    with ZipFile(draft) as old, ZipFile(folder / "t.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</f><v></v>", b"</f><v>2</v>"))
    assert_reasons(run_import(workspace, folder / "t.xlsx"))
    assert contents(workspace) == [(("2",), []), (("乙",), []), (("甲",), [])]


def test_the_zero_that_stands_for_a_result_not_calculated_is_no_text(workspace, folder):
    draft = write_book(folder / "draft.xlsx", s=[["text"], [0], ['="a"&"b"']])
    with ZipFile(draft) as old, ZipFile(folder / "t.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</f><v></v>", b"</f><v>0</v>"))
    assert_reasons(run_import(workspace, folder / "t.xlsx"), "row 3: its text is a formula")
    assert contents(workspace) == [(("0",), [])]


def test_several_classes_of_a_parquet_row_get_their_names(workspace, folder):
    info = {"info": {"features": {"label": {"feature": {"names": ["猫", "狗"]}}}}}
    table = pa.table(
        {"text": ["甲"], "label": [[0, 1]]}, metadata={"huggingface": json.dumps(info)}
    )
    pq.write_table(table, folder / "t.parquet")
    run_import(workspace, folder / "t.parquet")
    assert [post.label for post in stored_posts(workspace)] == ["猫; 狗"]


def test_a_parquet_row_with_only_ignored_columns_is_set_aside(workspace, folder):
    pq.write_table(pa.table({"text": ["甲", None], "备注": ["", "乙"]}), folder / "t.parquet")
    (record,) = run_import(workspace, folder / "t.parquet").set_aside
    assert "row 2" in record.reason


def test_parquet_gives_paths_lists_and_dates(workspace, folder):
    table = {
        "filepath": ["img/1.jpg", "img/2.jpg"],
        "captions": [["甲", None, "甲二"], ["乙"]],
        "date": [datetime(2026, 1, 2, 8)] * 2,
        "vector": [[0.5], None],
    }
    pq.write_table(pa.table(table), folder / "t.parquet")
    run_import(workspace, folder / "t.parquet")
    assert contents(workspace) == PAIRS
    assert {post.published for post in stored_posts(workspace)} == {date(2026, 1, 2)}


@pytest.mark.parametrize(
    ("make", "split", "labels"),
    [
        (hub_parquet, "val", {"狗", None}),
        (img2dataset, None, {None}),
        (chinese_clip, "val", {None}),
    ],
)
def test_embedded_images_are_stored_once(workspace, empty, tmp_path, make, split, labels):
    make(empty)
    assert_reasons(run_import(workspace, empty))
    assert contents(workspace) == PAIRS
    assert {(p.url, p.split) for p in stored_posts(workspace)} == {(None, split)}
    assert {p.label for p in stored_posts(workspace)} == labels
    assert run_import(workspace, empty).changed == 0
    assert run_import(workspace, shutil.copytree(empty, tmp_path / "copy")).changed == 0


@pytest.mark.parametrize("make", [hub_parquet, img2dataset, chinese_clip])
def test_a_dry_run_writes_nothing_and_obeys_takedowns(workspace, empty, make):
    make(empty)
    with workspace.writing():
        order_takedown(workspace, Marks.naming(images=[sha256(ONE)], phrases=["乙"]))
    before = checksums(workspace.location)
    idle = BatchWriter(workspace.batches, {}, lambda _: None)
    news = Import(workspace, Settings().source_for(str(empty)), idle).news()
    assert [(post.texts, post.media) for post in news] == [(("甲", "甲二"), ())]
    assert checksums(workspace.location) == before


@pytest.mark.parametrize("name", ["t.parquet", "t.tar"])
def test_memory_does_not_grow_with_the_images(workspace, empty, monkeypatch, name):
    monkeypatch.setattr("corpus.batches.MAX_BYTES", 1 << 20)
    monkeypatch.setattr("pipelines.importing.parquet.ROWS_AT_ONCE", 4)
    images = [ONE + bytes([n]) * 200_000 for n in range(100)]
    if name == "t.tar":
        write_tar(empty / name, {f"{n}.jpg": data for n, data in enumerate(images)})
    else:
        pq.write_table(pa.table({"image": images}), empty / name)
    tracemalloc.start()
    try:
        assert run_import(workspace, empty / name).posts == 100
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_text_files_beside_images_are_their_captions(workspace, folder):
    run_import(workspace, folder)
    write(folder / "img" / "1.TXT", "甲\r\n", "gbk")
    assert "--encoding" in run_import(workspace, folder).error
    run_import(workspace, folder, encoding="gbk")
    assert contents(workspace) == [((), [TWO]), (("甲",), [ONE])]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,text\n.\\img\\1.jpg,甲"),
        ("img/metadata.jsonl", '{"file_name": "1.jpg", "text": "甲"}'),
    ],
)
def test_metadata_gives_captions_and_unlisted_images_stay(workspace, folder, name, text):
    write(folder / name, text)
    write(folder / "img" / "1.txt", "旧")
    run_import(workspace, folder)
    assert contents(workspace) == [((), [TWO]), (("甲",), [ONE])]


def test_a_tar_made_by_hand_is_not_unpacked_and_bad_samples_are_named(workspace, empty, tmp_path):
    members = {"../a.jpg": ONE, "b.txt": "乙", "../a.txt": "甲", "c.jpg": "junk", "d.jpg": TWO}
    tar = write_tar(empty / "t.tar", members | {"d.json": "{"})
    report = run_import(workspace, tar)
    assert_reasons(report, "sample b: it has no image", "sample c: image", "sample d: its .json")
    assert contents(workspace) == [(("甲",), [ONE])]
    assert not list(tmp_path.rglob("a.*"))


@pytest.mark.parametrize("cut", [0, 600])
def test_a_cut_shard_imports_nothing(workspace, empty, cut):
    tar = write_tar(empty / "t.tar", {"a.jpg": ONE, "b.jpg": TWO})
    with tarfile.open(tar) as whole:
        end = whole.getmember("b.jpg").offset + cut
    tar.write_bytes(tar.read_bytes()[:end])
    assert "not a whole" in run_import(workspace, tar).error
    assert stored_posts(workspace) == []


def test_a_takedown_of_an_original_keeps_out_its_resized_copy(workspace, empty):
    img2dataset(empty)
    with workspace.writing():
        order_takedown(workspace, Marks.naming(images=["ab"], urls=[f"http://s/{sha256(ONE)}"]))
    run_import(workspace, empty)
    assert contents(workspace) == [(("乙",), [])]


def test_exports_can_be_imported(workspace, folder, tmp_path, monkeypatch):
    settings = Settings(ocr={"enabled": False}, beam={"workers": 1})
    monkeypatch.setattr("tuwen.export_shards.SAMPLES_PER_SHARD", 1)
    rows = [
        {"image": ["img/1.jpg", "img/2.jpg"], "text": ["甲", "乙"], "title": "题", "label": "类"},
        {"image": "img/1.jpg", "text": "丙", "url": "http://s/p", "published": "2026-01-02"},
    ]
    table = write(folder / "t.jsonl", "\n".join(map(json.dumps, rows)))
    run_steps(workspace, settings, [table], names=["import_", "prepare"])
    export_shards(workspace, settings, Choice(), tmp_path / "out")
    other, third = Workspace(str(tmp_path / "other")), Workspace(str(tmp_path / "third"))
    assert_reasons(run_import(other, tmp_path / "out"))
    old, new = (
        {
            (p.url, p.title, p.texts, len(p.media), p.label, p.published, p.assigned_split)
            for p in stored_posts(each)
        }
        for each in (workspace, other)
    )
    assert old == new
    write_file(post_records(workspace, workspace.snapshot()), tmp_path / "posts.jsonl")
    assert run_import(third, tmp_path / "posts.jsonl").posts == 2


@pytest.mark.parametrize("name", ["valid_imgs.tsv", "valid_texts.jsonl"])
def test_every_line_of_a_chinese_clip_pair_is_kept_or_set_aside(workspace, empty, name):
    chinese_clip(empty, b"9\tAAAA\nno tab\n", [("丙", [8, 99]), ("丁", []), ("戊", 7)])
    assert_reasons(
        run_import(workspace, empty / name),
        "texts.jsonl row 6",
        "imgs.tsv row 3",
        "imgs.tsv row 4",
        "texts.jsonl row 4: image 99 is not in",
    )
    assert contents(workspace) == [(("丁",), []), (("乙", "丙"), [TWO]), PAIRS[1]]


def test_a_plain_table_may_have_a_chinese_clip_name(workspace, folder):
    write_table(folder / "a_imgs.tsv", [{"text": "甲"}])
    assert run_import(workspace, folder / "a_imgs.tsv").posts == 1
