"""Long posts against their first four images: tuwen untrained, beside a plain CLIP-style index."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scipy import sparse

from benchmarks.data import site_posts
from benchmarks.recall_table import print_recalls
from benchmarks.stock import Stock
from corpus.media import decode
from corpus.settings import Settings, load_settings
from corpus.workspace import Workspace
from modeling.engine import Floats
from modeling.items import rows_of
from modeling.metrics import Metrics, recall
from modeling.model import Model
from modeling.pairs import Splits
from modeling.weights import Backbone, find_backbone
from tuwen.evaluate import encode_in

IMAGES_PER_POST = 4


def posts_with_first_images() -> list[dict[str, Any]]:
    return [post | {"images": post["images"][:IMAGES_PER_POST]} for post in site_posts()]


def encode_sites(workspace: Workspace, settings: Settings, backbone: Backbone) -> tuple[str, ...]:
    """Returns their shards."""
    rows = (
        {"url": f"{p['site']}/{p['page']}", "title": p["title"], "text": p["text"]}
        | {"image": list(map(str, p["images"]))}
        for p in posts_with_first_images()
    )
    with TemporaryDirectory() as folder:
        table = Path(folder) / "posts.jsonl"
        table.write_text("\n".join(map(json.dumps, rows)))
        return encode_in(workspace, settings.with_targets([str(table)]), backbone)


def main() -> None:
    posts, settings = posts_with_first_images(), load_settings()
    backbone = find_backbone(settings.backbone)
    with TemporaryDirectory() as folder:
        workspace = Workspace(f"{folder}/workspace")
        splits = Splits(workspace, encode_sites(workspace, settings, backbone))
        pairs = splits.features(backbone, splits.entries)
    model = Model.fit(pairs.texts, pairs.images)

    # Posts with equal texts share a row in the product; here each is a query and a candidate.
    texts = model.embed(pairs.texts)[rows_of((e.texts[0] for e in pairs.entries), pairs.text_keys)]
    scores = model.score(texts, model.embed(pairs.images))
    matches = [[key in entry.images for key in pairs.image_keys] for entry in pairs.entries]
    print(f"{len(scores)} posts × {scores.shape[1]} images")
    print_recalls(
        {
            "plain CLIP-style index": plain_index(posts, backbone),
            "tuwen, untrained": both_ways(scores, matches),
        }
    )


def plain_index(posts: list[dict[str, Any]], backbone: Backbone) -> Metrics:
    stock = Stock(backbone)
    files = [[path.read_bytes() for path in post["images"]] for post in posts]
    distinct = list(dict.fromkeys(data for own in files for data in own))
    texts = stock.texts([f"{post['title']} {post['text']}" for post in posts])
    images = stock.images([decode(data) for data in distinct])
    return both_ways(texts @ images.T, [[data in own for data in distinct] for own in files])


def both_ways(scores: Floats, is_match: list[list[bool]]) -> Metrics:
    matches = sparse.csr_array(is_match)
    return Metrics(
        text_to_image=recall(scores.__getitem__, matches),
        image_to_text=recall(scores.T.__getitem__, matches.T),
    )


if __name__ == "__main__":
    main()
