"""OCR beside stock PaddleOCR, from a file's bytes to its lines: speed, and what is read.

python -m benchmarks.ocr_speed [--every N]
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.data import data_set, site_images
from benchmarks.stock_ocr import StockOcr
from benchmarks.workers import in_turns, spread_over, workers
from corpus.media import decode
from corpus.settings import load_settings
from modeling.ocr import load_reader
from modeling.weights import find_ocr_weights

ILLEGIBLE = "###"


def read(files: Sequence[Path]) -> list[list[str]]:
    reader = load_reader(find_ocr_weights(load_settings().ocr), 1)
    return [[line.text for line in reader.read(decode(file.read_bytes()))] for file in files]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every Nth image of the sites")
    every = parser.parse_args().every
    stock = StockOcr(find_ocr_weights(load_settings().ocr))
    labelled = sorted(data_set("ocr-mtwi").glob("*.jpg"))
    with workers() as pool:
        sides = (lambda files: list(map(stock.read, files)), spread_over(pool, read))
        for name, files in {"sites": site_images()[::-every], "ocr-mtwi": labelled}.items():
            (theirs, slow), (ours, fast) = in_turns(sides, files, turns=1 + len(files) // 200)
            kept = shared(theirs, ours) / size(theirs)
            print(
                f"{name}, {len(files)} images: stock {slow:.2f}/s, tuwen {fast:.2f}/s, "
                f"{fast / slow:.2f}×; keeps {kept:.1%} of its characters",
                flush=True,
            )
    truth = list(map(labels_of, labelled))
    for name, found in {"stock": theirs, "tuwen": ours}.items():
        score = 2 * shared(truth, found) / (size(truth) + size(found))
        print(f"ocr-mtwi, {name}: character F1 {score:.1%}")


def labels_of(image: Path) -> list[str]:
    rows = image.with_suffix(".txt").read_text("utf-8").splitlines()
    return [text for row in rows if (text := row.split(",", 8)[-1]) != ILLEGIBLE]


def characters(lines: Iterable[str]) -> Counter[str]:
    return Counter("".join("".join(lines).split()))


def size(images: Iterable[list[str]]) -> int:
    return sum(characters(lines).total() for lines in images)


def shared(one: Iterable[list[str]], other: Iterable[list[str]]) -> int:
    """Characters that both have in the same image."""
    return sum((characters(a) & characters(b)).total() for a, b in zip(one, other, strict=True))


if __name__ == "__main__":
    main()
