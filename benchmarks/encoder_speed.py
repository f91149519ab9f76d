"""The encoders beside stock transformers in fp32, from a file's bytes or a text to its vector.

python -m benchmarks.encoder_speed [--every N]
"""

import argparse
import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import data_set, site_images
from benchmarks.workers import Work, in_turns, spread_over, workers
from corpus.media import decode
from corpus.records import Text
from corpus.settings import load_settings
from modeling.encoder import Encoder, load_encoder, tuned_folder
from modeling.engine import Floats
from modeling.weights import find_backbone


@cache
def encoder() -> Encoder:
    settings = load_settings().backbone
    return load_encoder(find_backbone(settings), settings.engine, 1)


def encode_files(files: Sequence[Path]) -> Floats:
    return encoder().images(decode(file.read_bytes()) for file in files)


def encode_texts(texts: Sequence[str]) -> Floats:
    return encoder().texts([Text("", text) for text in texts])


def main() -> None:
    from benchmarks.recall_table import both_ways, print_recalls
    from benchmarks.stock import Stock

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every Nth image of each set")
    every, settings = parser.parse_args().every, load_settings().backbone
    backbone = find_backbone(settings)
    tuned_folder(backbone, settings.engine)
    stock, captions = Stock(backbone), dict(list(first_captions().items())[::every])
    with workers() as pool:
        for_files = stock.files, spread_over(pool, encode_files)
        for_texts = stock.texts, spread_over(pool, encode_texts)
        compare("the sites' images", for_files, site_images()[::-every])
        images = compare("Flickr8k-CN's images", for_files, list(captions))
        texts = compare("its captions", for_texts, list(captions.values()))
    sides, matches = zip(("stock", "tuwen"), texts, images, strict=True), np.eye(len(captions)) > 0
    print_recalls({name: both_ways(text @ image.T, matches) for name, text, image in sides})


def first_captions() -> dict[Path, str]:
    """Of the test images."""
    folder = data_set("flickr8k-cn")
    with (folder / "pairs.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test"]
    return {folder / row["image"]: row["text"] for row in reversed(rows)}


def compare(name: str, sides: Sequence[Work], inputs: Sequence[Any]) -> tuple[Floats, Floats]:
    (theirs, slow), (ours, fast) = in_turns(sides, inputs, turns=1 + len(inputs) // 300)
    cosines = np.multiply(theirs, ours).sum(axis=1)
    print(
        f"{name}, {len(inputs)}: stock {slow:.1f}/s, tuwen {fast:.1f}/s, {fast / slow:.2f}×; "
        f"cosine {np.median(cosines):.5f}, at least {cosines.min():.5f}",
        flush=True,
    )
    return np.stack(theirs), np.stack(ours)


if __name__ == "__main__":
    main()
