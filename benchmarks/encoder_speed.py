"""The encoders on all cores, beside stock transformers fp32, preprocessing included."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

from benchmarks.data import site_posts
from benchmarks.stock import Stock
from corpus.machine import cores
from corpus.media import decode
from corpus.records import Text
from corpus.settings import load_settings
from modeling.encoder import load_encoder
from modeling.engine import Floats
from modeling.weights import find_backbone

SAMPLE = 96
ROUNDS = 3

Encode = Callable[[Sequence[Any]], Floats]


def main() -> None:
    settings = load_settings().backbone
    backbone = find_backbone(settings)
    stock, ours = Stock(backbone), load_encoder(backbone, settings.engine, cores())
    posts = site_posts()[::2][:SAMPLE]
    print(f"{ours.engine.name}, {cores()} cores, median of {ROUNDS} alternating rounds")
    images = [decode(post["images"][0].read_bytes()) for post in posts]
    compare("images", images, stock.images, ours.images)
    paths = {path for post in site_posts() for path in post["images"]}
    cosine = lowest_cosine([decode(path.read_bytes()) for path in paths], stock.images, ours.images)
    print(f"  over all {len(paths)} images: lowest cosine {cosine:.5f}")
    titles = [" ".join(post["title"].split())[:40] for post in posts]  # each fits one window
    compare("texts", titles, stock.texts, lambda texts: ours.texts([Text("", t) for t in texts]))


def compare(name: str, inputs: Sequence[Any], stock: Encode, ours: Encode) -> None:
    cosine = lowest_cosine(inputs, stock, ours)  # which also warms both up
    rounds = [(rate(stock, inputs), rate(ours, inputs)) for _ in range(ROUNDS)]
    theirs, mine = map(median, zip(*rounds, strict=True))
    print(
        f"{name}: stock {theirs:.1f}/s, tuwen {mine:.1f}/s, {mine / theirs:.1f}×; "
        f"lowest cosine {cosine:.5f}"
    )


def lowest_cosine(inputs: Sequence[Any], stock: Encode, ours: Encode) -> float:
    return float((stock(inputs) * ours(inputs)).sum(axis=1).min())


def rate(encode: Encode, inputs: Sequence[Any]) -> float:
    start = time.perf_counter()
    encode(inputs)
    return len(inputs) / (time.perf_counter() - start)


if __name__ == "__main__":
    main()
