"""How much writing is still read when the sites' images are stacked into one tall poster.

python -m benchmarks.tall_poster
"""

import random
from collections import Counter
from collections.abc import Iterable

from PIL import Image

from benchmarks.data import site_posts
from corpus.media import decode
from corpus.settings import OcrSettings
from modeling.ocr import Reader
from modeling.weights import find_ocr_weights
from tests.ocr_weights import lay_out

WIDTH, IMAGES = 750, 40


def characters(lines: Iterable[tuple[str, object]]) -> Counter[str]:
    return Counter("".join(text for text, _ in lines).replace(" ", ""))


if __name__ == "__main__":
    reader = Reader(find_ocr_weights(OcrSettings(model_dir=lay_out())), threads=1)
    paths = sorted({path for post in site_posts() for path in post["images"]})
    images = [decode(path.read_bytes()) for path in random.Random(0).sample(paths, IMAGES)]
    images = [image.resize((WIDTH, image.height * WIDTH // image.width)) for image in images]
    poster, top = Image.new("RGB", (WIDTH, sum(image.height for image in images))), 0
    for image in images:
        poster.paste(image, (0, top))
        top += image.height
    singly = characters(line for image in images for line in reader.read(image))
    print(f"{poster.size}: {singly.total()} characters when read one image at a time")
    for way, read in [("in tiles", reader.read), ("in one pass", reader._read_whole)]:
        found = characters(read(poster))
        print(f"{way}: {(found & singly).total()} of them, and {(found - singly).total()} others")
