"""Fine-tuning on two texts, or two images, of one post."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from corpus.records import url_id
from corpus.settings import load_settings
from corpus.workspace import Workspace
from modeling.alike_pairs import alike_pairs
from modeling.encoder import load_encoder
from modeling.methods.multiview import Multiview
from modeling.model_unit import backbone_of, fitted_on, read_card
from modeling.weights import find_backbone
from retrieval.request import Request
from retrieval.search import Searcher
from tests.modeling.features import make_pairs
from tests.modeling.test_examples import EXAMPLES, live
from tests.modeling.test_fine_tuning import own_machine_cache  # noqa: F401
from tests.parts import COLOURS, captioned, changed, copy_of, run_steps, write_table

# No word is shared, so only the encoder can learn that a letter means a colour.
LETTERS = dict(zip("uvwxyz", COLOURS, strict=True))


@pytest.fixture(scope="module")
def plain(tiny_flags, tmp_path_factory):
    """Posts that give a colour in two ways, in words and in pictures, and one post per letter."""
    folder, rows = tmp_path_factory.mktemp("alike"), []
    for number in range(4):
        for letter, name in LETTERS.items():
            post = {"url": f"http://example.test/{letter}{number}", "label": name}
            post["split"] = "val" if number == 3 else "train"
            shades = np.array(COLOURS[name]) + number
            for text, shade in {
                name * (number + 2): shades,
                letter * (number + 2): 255 - shades,
            }.items():
                file = f"{len(rows)}.png"
                Image.new("RGB", (64, 64), tuple(shade.tolist())).save(folder / file)
                rows.append(post | {"text": text, "image": file})
    rows += [
        {"url": f"http://one.test/{letter}", "text": letter * 6, "split": "test"}
        for letter in LETTERS
    ]
    train = "min_posts=6 batch_size=9 epochs=0 fine_tune_epochs=15 patience=15 fine_tune_rate=0.01"
    flags = [*tiny_flags, *(f"train.{setting}" for setting in train.split())]
    settings = load_settings(EXAMPLES / "text-pairs.toml", flags)
    workspace = Workspace(str(folder / "workspace"))
    frozen = changed(settings, "train", fine_tune="none", fine_tune_on="pairs")
    run_steps(workspace, frozen, [write_table(folder / "posts.csv", rows)])
    return workspace, settings


def tuned(workspace, settings, folder, **changes):
    workspace, settings = copy_of(workspace, folder), changed(settings, "train", **changes)
    run_steps(workspace, settings, names=["train", "embed", "index"], train={"promote": True})
    return workspace


def changed_towers(before, after):
    old, new = (load_encoder(one, "torch", 1).engine.model.state_dict() for one in (before, after))
    return {name[:4] for name in old if not torch.equal(old[name], new[name])}


def letters_found(workspace, settings):
    found = Searcher(workspace, settings).by_texts(
        [name * 3 for name in COLOURS], Request(find="posts", k=99)
    )
    firsts = (next(hit.url for hit in hits if "one.test" in hit.url) for hits in found)
    return sum(url[-1] == letter for url, letter in zip(firsts, LETTERS, strict=True))


def test_pairs_of_texts_change_only_their_encoder_and_improve_the_search(plain, tmp_path):
    workspace, settings = plain
    texts = tuned(workspace, settings, tmp_path / "texts", fine_tune="full", fine_tune_rate=0.003)
    assert read_card(live(texts)).summary.startswith("fine-tuning on texts raised")
    first = backbone_of(live(texts), settings.backbone)
    assert changed_towers(find_backbone(settings.backbone), first) == {"text"}
    assert letters_found(workspace, settings) <= 2
    assert letters_found(texts, settings) >= 5

    earlier, settings = live(texts).name, changed(settings, "train", fine_tune_epochs=4)
    images = tuned(texts, settings, tmp_path / "images", fine_tune_on="images", start_from=earlier)
    assert changed_towers(first, backbone_of(live(images), settings.backbone)) == {"visi"}


def test_a_text_that_two_posts_share_is_not_its_own_negative(
    tiny_flags, workspace, tmp_path, monkeypatch
):
    chain = [("a", "b"), ("b", "c"), *((f"d{n}", f"e{n}") for n in range(5))]
    rows = [
        {"url": f"http://example.test/{n}", "text": text, "split": "train" if n < 2 else "val"}
        for n, both in enumerate(chain)
        for text in both
    ]
    flags = [*tiny_flags, "train.min_posts=2", "train.fine_tune_epochs=1"]
    settings, seen, real = load_settings(EXAMPLES / "text-pairs.toml", flags), [], Multiview.forward
    monkeypatch.setattr(
        Multiview, "forward", lambda own, batch: seen.append(batch) or real(own, batch)
    )
    run_steps(workspace, settings, [write_table(tmp_path / "texts.csv", rows)])
    assert seen[0].related.sum() == 3
    run_steps(workspace, changed(settings, "train", fine_tune_on="images"), names=["train"])
    card = read_card(workspace.models[workspace.snapshot().trained])
    assert card.summary.startswith("too few posts have two images to fine-tune on")


def test_posts_that_only_the_fine_tuning_saw_count_for_growth_and_for_forget(
    tiny_flags, workspace, tmp_path
):
    flags = [*tiny_flags, "train.min_posts=2", "train.max_posts=2", "train.fine_tune_epochs=1"]
    settings = load_settings(EXAMPLES / "text-pairs.toml", flags)
    pictured = [row | {"split": "train"} for row in captioned(range(2))]
    run_steps(workspace, settings, [write_table(tmp_path / "pictured.csv", pictured)])
    rows = [
        {"url": f"http://two.test/{n}", "text": f"{side}{n}", "split": "train" if n < 2 else "val"}
        for n in range(7)
        for side in "ab"
    ]
    run_steps(workspace, settings, [write_table(tmp_path / "texts.csv", rows)])
    seen = fitted_on(workspace.models[workspace.snapshot().trained])
    assert [n for n in range(7) if url_id(f"http://two.test/{n}") in seen] == [0, 1]


def test_a_posts_distinct_texts_are_dealt_to_two_sides_whatever_its_judgement():
    pairs = make_pairs(4)
    a, b, c, d = pairs.text_keys
    first, second = pairs.entries[:2]
    entries = [
        first._replace(texts=(a, b, a, c), label="contradiction", is_judged=True),
        second._replace(texts=(d, d)),
    ]
    alike = alike_pairs(replace(pairs, entries=entries), "texts")
    assert (alike.text_keys, alike.image_keys) == ([a, c], [b])
    assert alike.links.tolist() == [[0, 0, 0], [1, 0, 0]]
    np.testing.assert_array_equal(alike.images.vectors, pairs.texts.vectors[[1]])
