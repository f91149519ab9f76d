"""The example settings files, from import to search, with tiny random encoders."""

import struct
import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

from corpus.cache import FEATURES, caches_in
from corpus.clips import read_wav
from corpus.digests import sha256
from corpus.errors import ModelUnavailableError
from corpus.media import decode
from corpus.records import Text
from corpus.settings import TrainSettings, load_settings
from corpus.shards import Shard
from corpus.workspace import Workspace
from flows.steps import check_setup
from modeling.audio import AudioEncoder
from modeling.augmentation import augment_image, augment_sound, random_for
from modeling.curves import CURVES
from modeling.encoder import load_encoder
from modeling.engine import normalise
from modeling.experts import Expert
from modeling.features import at_width
from modeling.model_unit import CARD, read_card, read_model
from modeling.pairs import Splits
from modeling.variants import VariantSource
from modeling.weights import IMAGE_EXPERT, TEXT_EXPERT, find_aide, find_aides
from retrieval.request import Request
from retrieval.search import Searcher
from tests.clips import make_tiny_whisper, plain, tone, video
from tests.parts import COLOURS, changed, copy_of, encode, run_steps, write_table
from tuwen.forget import forget, marks_for

EXAMPLES = Path(__file__).parents[2] / "examples"
PITCHES = {"红": 200, "绿": 1000, "蓝": 4000}
FIND = {"image": "images", "video": "videos", "audio": "audio"}


@pytest.fixture(scope="module")
def flags(tiny_flags, tiny_backbone, tmp_path_factory):
    torch.manual_seed(0)
    texts, images, whisper = (tmp_path_factory.mktemp(name) for name in ("bert", "dino", "ear"))
    config = transformers.AutoConfig.from_pretrained(tiny_backbone)
    size = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    bert = transformers.BertConfig(vocab_size=config.text_config.vocab_size, **size)
    transformers.BertModel(bert).save_pretrained(texts)
    transformers.AutoTokenizer.from_pretrained(tiny_backbone).save_pretrained(texts)
    dino = transformers.Dinov2Config(image_size=32, patch_size=8, **size)
    transformers.Dinov2Model(dino).save_pretrained(images)
    transformers.AutoImageProcessor.from_pretrained(tiny_backbone).save_pretrained(images)
    train = "min_posts=6 batch_size=6 learning_rate=0.01 epochs=12 patience=12 hidden_size=32"
    return [
        *tiny_flags,
        "media.frames=3",
        f"media.audio_encoder={make_tiny_whisper(whisper)}",
        f"train.text_expert={texts}",
        f"train.image_expert={images}",
        *(f"train.{setting}" for setting in train.split()),
    ]


def coloured(folder, kind):
    """A table of media named by their colour or pitch, and the name for each one's checksum."""
    rows, names = [], {}
    for number, name in product(range(6), PITCHES):
        pixels = plain(np.add(COLOURS[name], 4 * number))
        suffix, data = {
            "image": ("png", encode(Image.fromarray(pixels))),
            "video": ("mp4", video([pixels, pixels // 2, pixels])),
            "audio": ("wav", tone(PITCHES[name] + 3 * number)),
        }[kind]
        (folder / f"{name}{number}.{suffix}").write_bytes(data)
        split = "val" if number in (1, 4) else "train"
        url = f"http://example.test/{len(rows)}"
        rows.append(
            {kind: f"{name}{number}.{suffix}", "text": name * 8, "split": split, "url": url}
        )
        names[sha256(data)] = name
    return write_table(folder / "pairs.csv", rows), names


@pytest.fixture(
    scope="module",
    params=[("multiview", "image"), ("multiview-audio", "audio"), ("soft-margin-video", "video")],
    ids="-".join,
)
def built(request, flags, tmp_path_factory):
    example, kind = request.param
    folder = tmp_path_factory.mktemp(example)
    workspace = Workspace(str(folder / "workspace"))
    settings = load_settings(EXAMPLES / f"{example}.toml", flags)
    table, names = coloured(folder, kind)
    run_steps(workspace, settings, [table])
    return workspace, settings, kind, names


def live(workspace):
    return workspace.models[workspace.snapshot().live.model]


def stored(workspace, kind, key):
    """An image's JPEG, a video's frames or a sound's waveform, as the one shard has them."""
    (shard,) = (Shard(workspace.shards[name]) for name in workspace.snapshot().shards)
    if kind == "image":
        row = shard.checksums(kind).index(key)
        return list(shard.read_members([shard.images["jpeg_sha256"][row].as_py()]).values())
    parts = [part.sha256 for part in shard.clips(kind)[key]]
    return list(map(shard.read_members(parts).get, parts))


def cached_keys(workspace):
    return {
        cache.model: [key for name in cache.units.committed() for key in cache.read_unit(name)[0]]
        for cache in caches_in(workspace.store, FEATURES)
    }


def test_an_example_trains_a_model_that_finds_media_by_text(built):
    workspace, settings, kind, names = built
    assert read_card(live(workspace)).outcomes[kind].epoch > 0
    found = Searcher(workspace, settings).by_texts(
        [n * 8 for n in PITCHES], Request(find=FIND[kind], k=1)
    )
    assert [names[hits[0].sha256] for hits in found] == list(PITCHES)
    aggregator = read_model(live(workspace), kind=kind).aggregator
    assert bool(aggregator and aggregator.attention.any()) == (kind == "video")


def test_the_model_keeps_its_card_and_its_curves(built):
    workspace, settings, kind, _ = built
    outcome = read_card(live(workspace)).outcomes[kind]
    card = live(workspace).read(CARD).decode()
    assert "12 training pairs, 6 validation pairs" in card
    assert f"| {outcome.validation.mean_recall:.1f} |" in card
    assert TrainSettings(**tomllib.loads(card.split("```")[1][4:])["train"]) == settings.train

    data, curves = live(workspace).read(CURVES), {}
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        for value in Event.FromString(data[12 : 12 + size]).summary.value:
            curves.setdefault(value.tag, []).append(value.simple_value)
        data = data[size + 16 :]
    assert len(curves[f"{kind}/loss_by_batch"]) == 2 * settings.train.epochs
    recalls = curves[f"{kind}/validation_recall_by_epoch"]
    assert recalls[outcome.epoch] == pytest.approx(outcome.validation.mean_recall)


def test_views_and_experts_are_cached_for_the_training_pairs_alone_row_for_row(built):
    workspace, settings, kind, _ = built
    backbone, shards = read_card(live(workspace)).backbone, workspace.snapshot().shards
    pairs, _ = Splits(workspace, shards).load(backbone, "val", 100, kind)

    cached, asked = cached_keys(workspace), {}

    def located(variant, keys):
        cache, wanted = variant.cache(workspace.store), set().union(*keys.values())
        asked.setdefault(cache.model, set()).update(wanted)
        return cache.locate(wanted)

    source = VariantSource(workspace, shards, backbone, located, find_aides(settings.train))
    variants = source.load(pairs, kind, settings.train)
    assert asked == {model: set(cached[model]) for model in asked}
    files = [data for key in pairs.image_keys for data in stored(workspace, kind, key)]
    if kind == "video":
        expert = Expert(find_aide(settings.train.image_expert, IMAGE_EXPERT), False, 1)
        frames = expert.encode(list(map(decode, files))).reshape(12, 3, -1)
        np.testing.assert_allclose(variants.image_expert, normalise(frames.sum(axis=1)), atol=1e-4)
        assert variants.text_expert.shape == (3, 12)
        return
    randoms = [(data, random_for(sha256(data), 0)) for data in files]
    if kind == "image":
        views = (augment_image(decode(data), random) for data, random in randoms)
        expected = load_encoder(backbone, "torch", 1).images(views)
    else:
        views = (augment_sound(read_wav(data), random) for data, random in randoms)
        expected = at_width(np.stack(list(map(AudioEncoder(backbone.audio, 1).encode, views))), 24)
    np.testing.assert_allclose(variants.image_views[0], expected, atol=1e-4)


def test_another_training_encodes_nothing_and_forgetting_erases_views_too(built, tmp_path):
    workspace = copy_of(built[0], tmp_path / "copy")
    settings = built[1]
    before = cached_keys(workspace)
    other = changed(settings, "train", seed=1, epochs=1)
    assert run_steps(workspace, other, names=["train"]).steps["train"].made == 1
    assert cached_keys(workspace) == before
    urls = [f"http://example.test/{row}" for row in range(18)]
    assert forget(workspace, settings, marks_for(settings, urls, [], [], [], []), None).is_erased
    assert {key for keys in cached_keys(workspace).values() for key in keys} <= {Text("", "").key}


def test_a_run_looks_for_its_experts_before_it_starts(flags, tmp_path):
    flags = [*flags, f"train.image_expert={tmp_path}"]
    check_setup(load_settings(EXAMPLES / "multiview.toml", flags))
    with pytest.raises(ModelUnavailableError, match=r"train\.image_expert: .* no config"):
        check_setup(load_settings(EXAMPLES / "soft-margin.toml", flags))


def test_an_expert_of_the_wrong_modality_is_refused_by_its_setting(flags):
    images = find_aide(load_settings(flags=flags).train.image_expert, TEXT_EXPERT)
    with pytest.raises(
        ModelUnavailableError, match=r"train\.text_expert: .* of texts alone .it is a Dinov2Model"
    ):
        Expert(images, of_texts=True, threads=1)
