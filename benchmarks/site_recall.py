"""Long posts against their first four images: tuwen untrained, beside a plain CLIP-style index.

An argument names a workspace to keep, which saves the reading and encoding on the next run.
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.data import site_posts, write_posts
from benchmarks.recall_table import both_ways, print_recalls
from benchmarks.stock import Stock
from corpus.posts import current_posts
from corpus.settings import Settings, load_settings
from corpus.workspace import Workspace
from modeling.engine import Floats
from modeling.items import rows_of
from modeling.metrics import Metrics
from modeling.model import Model
from modeling.pairs import Pairs, Splits
from modeling.scoring import Fusion
from modeling.weights import Backbone, find_backbone
from tuwen.evaluate import encode_in

IMAGES_PER_POST = 4
FUSIONS = [Fusion(*one) for one in product((0, 0.1, 0.3), (0.5, 1, 1.5, 2, 3), (0, 0.3, 0.6, 0.9))]


def posts_with_first_images() -> list[dict[str, Any]]:
    return [post | {"images": post["images"][:IMAGES_PER_POST]} for post in site_posts()]


def encode_sites(workspace: Workspace, settings: Settings, backbone: Backbone) -> tuple[str, ...]:
    """Returns their shards."""
    with TemporaryDirectory() as folder:
        table = write_posts(Path(folder) / "posts.jsonl", posts_with_first_images())
        return encode_in(workspace, settings.with_targets([str(table)]), backbone)


def main() -> None:
    posts, settings = posts_with_first_images(), load_settings()
    backbone = find_backbone(settings.backbone)
    with TemporaryDirectory() as folder:
        workspace = Workspace(sys.argv[1] if sys.argv[1:] else f"{folder}/workspace")
        shards = encode_sites(workspace, settings, backbone)
        splits = Splits(workspace, shards)
        pairs = splits.features(backbone, splits.entries)
        site_of = {
            post.id: post.url.split("/")[0] for post in current_posts(workspace.shards, shards)
        }
    model = Model.fit(pairs.texts, pairs.images)
    matches = np.array([[key in e.images for key in pairs.image_keys] for e in pairs.entries])
    scores, sites = scores_of(model, pairs), np.array([site_of[e.id] for e in pairs.entries])
    is_photo = ~pairs.images.has_terms
    print(f"{len(scores)} posts × {scores.shape[1]} images, {is_photo.sum()} without writing")
    print_recalls(
        {
            "plain CLIP-style index": plain_index(posts, backbone),
            "tuwen, its defaults": both_ways(scores, matches),
            "  weights from other sites": leaving_one_site_out(model, pairs, matches, sites),
            "  images without writing": both_ways(scores, matches & is_photo),
            "  images with writing": both_ways(scores, matches & ~is_photo),
        }
    )


def scores_of(model: Model, pairs: Pairs) -> Floats:
    """Posts with equal texts share a row in the product; here each is a query and a candidate."""
    texts = model.embed(pairs.texts)[rows_of((e.texts[0] for e in pairs.entries), pairs.text_keys)]
    return model.score(texts, model.embed(pairs.images))


def leaving_one_site_out(model: Model, pairs: Pairs, matches: Any, sites: Any) -> Metrics:
    """A site's queries meet the whole gallery, under the weights that suit the others' best."""
    tried = [scores_of(replace(model, fusion=one).calibrated(), pairs) for one in FUSIONS]
    forth, back = np.empty((2, *matches.shape), np.float32)
    for site in set(sites):
        others = matches & (sites != site)[:, None]
        best = max(tried, key=lambda scores: both_ways(scores, others).mean_recall)
        own = sites[matches.argmax(axis=0)] == site
        forth[sites == site], back[:, own] = best[sites == site], best[:, own]
    return both_ways(forth, matches).model_copy(
        update={"image_to_text": both_ways(back, matches).image_to_text}
    )


def plain_index(posts: list[dict[str, Any]], backbone: Backbone) -> Metrics:
    stock = Stock(backbone)
    files = [[path.read_bytes() for path in post["images"]] for post in posts]
    distinct = {path.read_bytes(): path for post in posts for path in post["images"]}
    texts = stock.texts([f"{post['title']} {post['text']}" for post in posts])
    images = stock.files(list(distinct.values()))
    return both_ways(texts @ images.T, [[data in own for data in distinct] for own in files])


if __name__ == "__main__":
    main()
