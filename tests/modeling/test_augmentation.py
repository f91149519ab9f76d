import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from corpus.records import Text
from modeling.augmentation import augment_image, augment_sound, augment_text, random_for

TEXT = Text("学术讲座", "今天下午，学院举办了一场图文检索讲座，师生到场。")


def views_of(text, synonyms=(), count=40):
    return [augment_text(text, random_for(text.key, n), synonyms) for n in range(count)]


def test_a_view_depends_only_on_its_content_and_number():
    assert views_of(TEXT) == views_of(TEXT)
    assert len(set(views_of(TEXT))) > 20
    assert random_for("a", 0).random() != random_for("b", 0).random()


def test_one_word_in_ten_is_deleted_swapped_or_inserted():
    words = list("abcdefghij")
    views = [view.body.split() for view in views_of(Text("", " ".join(words)))]
    assert {len(view) for view in views} == {9, 10, 11}
    assert all(view != words and set(view) <= set(words) for view in views)


def test_chinese_gains_no_spaces():
    assert not any(" " in view.body for view in views_of(TEXT))


def test_synonyms_replace_whole_words():
    synonyms = [("讲座", "报告会"), ("cat", "kitten")]
    assert {view.body for view in views_of(Text("", "AI讲座"), synonyms)} == {"AI讲座", "AI报告会"}
    views = {view.body for view in views_of(Text("", "cat catalog"), synonyms)}
    assert views == {"cat catalog", "kitten catalog"}


@given(st.text(max_size=60))
def test_any_text_has_a_view_that_still_says_something(body):
    assert bool(views_of(Text("", body), count=1)[0].body.strip()) == bool(body.strip())


@pytest.mark.parametrize("size", [(1, 1), (1, 500), (500, 2), (64, 48)])
def test_an_image_of_any_shape_keeps_most_of_its_size(size):
    view = augment_image(Image.new("RGB", size, (200, 30, 30)), random_for("a", 0))
    assert all(0.7 * old <= new <= old for old, new in zip(size, view.size, strict=True))


def test_an_image_changes_but_keeps_its_colour():
    view = np.asarray(augment_image(Image.new("RGB", (64, 48), (200, 30, 30)), random_for("a", 0)))
    red, green, _ = np.median(view, axis=(0, 1))
    assert red > 2 * green
    assert len(np.unique(view[..., 0])) > 10


@pytest.mark.parametrize("view", range(5))
def test_a_sound_keeps_its_pitch_within_a_tenth(view):
    tone = 0.3 * np.sin(2 * np.pi * 400 * np.arange(16_000) / 16_000, dtype=np.float32)
    sound = augment_sound(tone, random_for("a", view))
    assert len(sound) != len(tone)
    assert 359 < np.abs(np.fft.rfft(sound, 16_000)).argmax() < 441
    assert 0.49 < sound.std() / tone.std() < 2.05
    assert np.isfinite(augment_sound(tone[:1], random_for("a", view))).all()
