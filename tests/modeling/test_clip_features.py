from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from corpus.errors import ModelUnavailableError
from corpus.settings import MediaSettings, TrainSettings
from modeling.audio import AudioEncoder
from modeling.engine import normalise
from modeling.items import Items
from modeling.methods import make_network
from modeling.model import Aggregator, Model
from modeling.weights import find_audio_encoder
from tests.clips import make_tiny_whisper
from tests.modeling.features import WIDTH, make_pairs, with_frames


def test_a_sound_of_full_length_is_encoded_as_whisper_does_it(tmp_path):
    weights = find_audio_encoder(MediaSettings(audio_encoder=str(make_tiny_whisper(tmp_path))))
    encoder = AudioEncoder(weights, threads=1)
    samples = np.random.default_rng(0).uniform(-1, 1, 30 * 16_000).astype(np.float32)
    inputs = transformers.WhisperFeatureExtractor()(samples, sampling_rate=16_000)
    whisper = transformers.WhisperModel.from_pretrained(tmp_path)
    states = whisper.encoder(torch.tensor(np.array(inputs["input_features"]))).last_hidden_state
    wanted = normalise(states[0].mean(dim=0).detach().numpy())
    assert encoder.encode(samples) == pytest.approx(wanted, abs=1e-4)
    assert np.linalg.norm(encoder.encode(samples[:1])) == pytest.approx(1)


def test_an_audio_encoder_must_be_a_whisper(tiny_backbone):
    with pytest.raises(ModelUnavailableError, match="is not a Whisper model"):
        find_audio_encoder(MediaSettings(audio_encoder=str(tiny_backbone)))


def test_the_aggregator_is_the_mean_until_it_attends_to_something():
    frames = normalise(np.random.default_rng(0).normal(size=(6, 4, WIDTH)))
    videos = Items.clips(normalise(frames.mean(axis=1)), frames)
    assert (
        Items.from_table(Items.join([videos[:2], videos[2:]]).to_table()).frames == frames
    ).all()
    model = Model.fit(make_pairs(6).texts, videos)

    def projected(attention):
        return replace(model, aggregator=Aggregator(attention)).project(videos).vectors

    assert projected(np.zeros(WIDTH)) == pytest.approx(model.project(videos).vectors, abs=1e-6)
    third = model.project(Items.clips(frames[:1, 2])).vectors[0]
    assert projected(1000 * frames[0, 2])[0] == pytest.approx(third, abs=1e-6)


def matched(labels, is_judged=False):
    pairs = make_pairs(len(labels))
    entries = [
        entry._replace(label=label, is_judged=is_judged)
        for entry, label in zip(pairs.entries, labels, strict=True)
    ]
    return replace(pairs, entries=entries).matches.toarray().astype(int).tolist()


def test_the_items_of_a_class_match_each_others_texts():
    assert matched(["dog", None, "dog"]) == [[1, 0, 1], [0, 1, 0], [1, 0, 1]]


def test_only_entailed_texts_match_and_only_their_own_image():
    labels = ["entailment", "neutral", "Entailment", "contradiction"]
    assert matched(labels, is_judged=True) == np.diag([1, 0, 1, 0]).tolist()


def test_the_stored_aggregator_hears_as_the_network_does_and_leaves_silent_videos_alone():
    pairs = with_frames(make_pairs(6))
    sound = normalise(np.random.default_rng(0).normal(size=pairs.images.vectors.shape))
    sound[0] = 0
    videos = replace(pairs.images, sound=sound)
    network = make_network(Model.fit(pairs.texts, videos), TrainSettings(hidden_size=8)).eval()
    before = network.export().project(videos).vectors
    np.testing.assert_allclose(before, network.export().project(pairs.images).vectors, atol=1e-6)
    network.sound.weight.data.normal_()
    after = network.export().project(videos).vectors
    trained = network.embed_images(torch.tensor(videos.frames), torch.tensor(sound))
    np.testing.assert_allclose(after, trained.detach(), atol=1e-5)
    assert list(np.abs(after - before).max(axis=1) > 1e-3) == [False] + [True] * (len(sound) - 1)
