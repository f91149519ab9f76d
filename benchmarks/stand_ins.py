"""Made-up posts and a tiny random backbone, for timing everything but the models."""

import random
from pathlib import Path

from tests.parts import make_tiny_backbone, picture

CHARACTERS = [chr(0x4E00 + number) for number in range(1500)]


def stand_in_settings(folder: Path) -> list[str]:
    return [f"backbone.name={make_tiny_backbone(folder / 'backbone')}", "ocr.enabled=false"]


def append_posts(table: Path, numbers: range) -> None:
    """Each with a picture of its own, a title and 300 characters."""
    with table.open("a", encoding="utf-8") as file:
        if not file.tell():
            file.write("image,title,text\n")
        for number in numbers:
            (table.parent / f"{number}.jpg").write_bytes(picture(number))
            text = "".join(random.Random(number).choices(CHARACTERS, k=312))
            file.write(f"{number}.jpg,{text[:12]},{text[12:]}\n")
