"""Small stand-ins for the files that the manual's commands name."""

from itertools import product

import numpy as np
import openpyxl
import torch
import transformers
from PIL import Image, ImageDraw, ImageFont

from modeling.entailment import LABELS
from tests.clips import plain, tone, video
from tests.parts import COLOURS, encode, write_table

PITCHES = {"红": 200, "绿": 1000, "蓝": 4000}
SPLITS = ["train", "train", "val", "val", "test"]


def saved(file, data):
    file.write_bytes(data)
    return file.name


def coloured(name, shade=0, format="PNG"):
    return encode(Image.fromarray(plain(np.add(COLOURS[name], 4 * shade), (64, 64))), format)


def write_pairs(file):
    """A table that suits every method: a class is a colour, in two texts and two modalities."""
    rows = [
        {
            "image": saved(file.with_name(f"{name}{n}.png"), coloured(name, n)),
            "image_b": saved(file.with_name(f"{name}{n}b.png"), coloured(other, n)),
            "text": text,
            "label": label,
            "split": split,
            "url": f"http://{file.stem}.test/{label}{n}",
        }
        for name, other, label in zip(PITCHES, "绿蓝红", LABELS, strict=True)
        for n, split in enumerate(SPLITS)
        for text in (name * 8, f"{name}色图片")
    ]
    write_table(file, rows)


def write_clips(file):
    rows = [
        {"audio": saved(file.with_name(f"{name}{n}.wav"), tone(PITCHES[name] + 3 * n))}
        | {"text": name * 8, "split": split, "url": f"http://clips.test/{PITCHES[name]}/{n}"}
        for name, (n, split) in product(PITCHES, enumerate(SPLITS))
    ]
    film = saved(file.with_name("film.mp4"), video([plain(COLOURS["红"])] * 2))
    write_table(file, [*rows, {"video": film, "text": "红色"}])


def write_workbook(file):
    book = openpyxl.Workbook()
    book.active.append(["图片", "备注", "摘要"])
    book.active.append([saved(file.with_name("红0.png"), coloured("红")), "红色", "图片"])
    book.save(file)


def write_posters(folder):
    """Both are held. Their numbers are made up."""
    folder.mkdir()
    for number in ("13800138000", "13900139000"):
        poster = Image.new("RGB", (256, 64), "white")
        ImageDraw.Draw(poster).text((20, 15), number, "black", ImageFont.load_default(28))
        poster.save(folder / f"{number}.png")


def make_tiny_bert(folder, tokenizer_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder)
    size = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(tokenizer), intermediate_size=16, **size)
    transformers.BertModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


WRITERS = {
    "clips.csv": write_clips,
    ".csv": write_pairs,
    ".xlsx": write_workbook,
    ".txt": lambda file: file.write_text("红色\n绿色\n", "utf-8"),
    ".jpg": lambda file: file.write_bytes(coloured("红", format="JPEG")),
    ".tif": lambda file: file.write_bytes(coloured("红", format="TIFF")),
}
"""By a file's name, or else by its ending."""
