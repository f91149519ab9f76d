import json
import shutil
import sys
import tarfile
import tempfile
from itertools import product
from pathlib import Path

from PIL import Image

from corpus.workspace import FORMAT
from tests import ocr_weights
from tests.kept_workspaces import FOLDER, FORGOTTEN, QUERIES, flags
from tests.parts import COLOURS, Site, article, make_tiny_backbone, tuwen_json, write_table
from tuwen.demo.server import SITE


def colour_table(folder):
    """Enough for a training that beats the untrained model, and one image with writing."""
    folder.mkdir()
    rows = [{"image": shutil.copy(SITE / "images" / "scholarship-1.png", folder), "title": "证书"}]
    for number, (name, colour) in product(range(5), COLOURS.items()):
        Image.new("RGB", (40, 40 + number), colour).save(folder / f"{name}{number}.png")
        split = {0: "val", 1: "test"}.get(number, "train")
        rows.append({"image": f"{name}{number}.png", "text": name * 8, "split": split})
    return write_table(folder / "colours.csv", rows)


def fill(folder, site):
    """Two models, an edit, a removal, a takedown, and a batch that waits for a backfill."""
    settings = flags(folder, ocr_weights.lay_out())

    def tuwen(*arguments, more=()):
        return tuwen_json(*arguments, "-w", folder / "workspace", flags=[*settings, *more])

    make_tiny_backbone(folder / "backbone")
    site.sends_etags = True
    site.add_posts(range(12))
    site.pages["/post/1"] = article("名单", f"{FORGOTTEN}的名单。", "/1.jpg")
    tuwen("run", site.url, colour_table(folder / "input"), more=["train.epochs=0"])
    tuwen("forget", "--phrase", FORGOTTEN, "--note", "asked by its author")
    site.pages["/post/2"] = article("第2次学术报告会", "报告会 topic2 改期举行。", "/2.jpg")
    del site.pages["/post/4"]
    tuwen("run", site.url)
    tuwen("import", write_table(folder / "input" / "late.csv", [{"image": 99, "text": "迟到"}]))
    status = tuwen("status")
    assert status["rollback"], "the trained model did not go live"
    return {
        "status": {
            key: status[key] for key in ("posts", "images", "indexed_posts", "model", "rollback")
        },
        "posts": tuwen("export", "posts")["posts"],
        "hits": {query: tuwen("search", query, "-k", 5)["results"][0]["hits"] for query in QUERIES},
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    archive = FOLDER / f"format-{FORMAT}.tar.xz"
    if archive.exists():
        sys.exit(f"{archive} is there already")
    with tempfile.TemporaryDirectory(prefix="kept-") as name, Site() as site:
        folder = Path(name)
        (folder / "expected.json").write_text(json.dumps(fill(folder, site)))
        with tarfile.open(archive, "w:xz") as tar:
            for part in ("workspace", "backbone", "expected.json"):
                tar.add(folder / part, part, filter=anonymous)


main()
